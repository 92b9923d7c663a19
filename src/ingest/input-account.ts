import { InputActivity } from "../ledger/activity.ts";
import type { InputCounts } from "../ledger/ledger.ts";
import type { Store } from "../store/store.ts";
import type { Clock } from "../system/clock.ts";
import { type Log, Tallied } from "../system/log.ts";
import { counted } from "../system/text.ts";

/** Why a record that fitted when it was read can no longer be stored. */
export const CAP_WAS_LOWERED = "file.max-total was lowered below its size";

/** Where one input reports all that it did not store as it came. */
export class InputAccount {
  readonly name: string;
  readonly activity = new InputActivity();
  readonly #store: Pick<Store, "ledger" | "positions">;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #counts: InputCounts;
  readonly #losses = new Map<string, Tallied>();
  readonly #truncated: Tallied;

  constructor(name: string, store: Pick<Store, "ledger" | "positions">, clock: Clock, log: Log) {
    this.name = name;
    this.#store = store;
    this.#clock = clock;
    this.#log = log;
    this.#counts = store.ledger.countsOf(name);
    this.#truncated = new Tallied(log, (count) => `cut ${counted(count, "record")} that went over a limit`);
  }

  filtered(items: number): void {
    this.#counts.filtered += items;
    this.#store.ledger.changed();
  }

  refused(items: number): void {
    this.#counts.refused += items;
    this.#store.ledger.changed();
  }

  /** An event was over a limit, and has been cut and flagged. */
  truncated(): void {
    this.activity.truncated++;
    this.#truncated.add(1);
  }

  /** `why` is one of a few fixed texts. */
  lost(items: number, why: string): void {
    if (items <= 0) return;
    const losses = this.#losses.get(why) ?? new Tallied(this.#log, (count) => `lost ${counted(count, "item")}: ${why}`);
    this.#losses.set(why, losses);
    losses.add(items);
    this.#counts.lost[why] = (this.#counts.lost[why] ?? 0) + items;
    this.#store.ledger.changed();
    const now = this.#clock.wallMs();
    const loss = { noun: "log record", why: `at input "${this.name}", ${why}`, items, fromMs: now, toMs: now };
    for (const position of this.#store.positions.values()) position.tell(loss);
  }
}
