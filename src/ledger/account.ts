import { LogsEncoder } from "../otlp/encode-logs.ts";
import { ITEM_NOUN, type Signal } from "../otlp/signal.ts";
import type { Summary } from "../otlp/summary.ts";
import { millisecondsOf, systemClock } from "../system/clock.ts";
import { type Log, SummedWarning } from "../system/log.ts";
import { counted } from "../system/text.ts";
import { Wakeup } from "../system/waiting.ts";
import {
  addCounts,
  countLoss,
  type DeliveryCounts,
  emptyCounts,
  LOSS_REASONS,
  type LossReason,
} from "./delivery-counts.ts";
import { addLoss, type Loss, noticeOf, withoutTold } from "./loss.ts";
import type { Recalls } from "./recalls.ts";
import { type Timestamp, timestampOf } from "./recency.ts";
import type { Spending } from "./spending.ts";

/** What is saved of an account. The names are those of the stored format. */
export interface AccountEntries {
  tally: DeliveryCounts;
  /** The losses that the destination has yet to be sent a notice of. */
  untold: Loss[];
  spending: Spending;
  lastLossAt?: Timestamp;
  lastQuarantinedAt?: Timestamp;
  recalls?: Recalls;
  /** How many times the spool had dropped lines that may have been the context of an error. */
  contextGaps?: number;
  lastGapAt?: Timestamp;
  /** What was once in `tally`, and was taken out of it. A metric adds it back, since a counter must never fall. */
  takenBack?: DeliveryCounts;
}

const CONTEXT_DROPPED = "the full spool dropped lines that may have been the context of an error";

export interface Saver {
  /** Has the changes saved within about a second. */
  changed(): void;
  /** Saves them now, as far as it can. It does not reject. */
  save(): Promise<void>;
}

/** The saver for state that lasts only as long as the process. */
export const NEVER_SAVED: Saver = { changed() {}, async save() {} };

export function emptyAccount(): AccountEntries {
  return { tally: emptyCounts(), untold: [], spending: {} };
}

/** One destination's account: what became of the items that were due to it, and what it has spent of its quotas. */
export class Account {
  readonly entries: AccountEntries;
  readonly saver: Saver;
  /** Woken when there may be a loss to announce, or a chance to announce it. */
  readonly noticeWakeup = new Wakeup();
  /** Woken when there may be something to recall, or when a request is cancelled. */
  readonly recallWakeup = new Wakeup();
  /** Told of each loss of this destination's own. */
  onLoss: (loss: Loss) => void = () => {};
  readonly #log: Log;
  readonly #warnings: Record<string, SummedWarning> = {};

  constructor(entries: AccountEntries, saver: Saver, log: Log) {
    this.entries = entries;
    this.saver = saver;
    this.#log = log;
  }

  add(counts: DeliveryCounts): void {
    const { entries } = this;
    addCounts(entries.tally, counts);
    if (counts.quarantined > 0) entries.lastQuarantinedAt = timestampOf(systemClock());
    if (counts.lost.rejected || counts.lost.unconfirmed) entries.lastLossAt = timestampOf(systemClock());
    for (const reason of ["rejected", "unconfirmed"] as const) {
      const items = counts.lost[reason];
      if (items) this.onLoss({ noun: "record", why: LOSS_REASONS[reason], items });
    }
    this.saver.changed();
    if (entries.untold.length > 0) this.noticeWakeup.wake();
    if (entries.recalls?.context) this.recallWakeup.wake();
  }

  /** Counts items as lost, logs that, and has the destination told. A time of 0 is not known. */
  lose(signal: Signal, reason: LossReason, items: number, from = 0n, to = 0n): void {
    if (items <= 0) return;
    const [noun, why] = [ITEM_NOUN[signal], LOSS_REASONS[reason]];
    countLoss(this.entries.tally, reason, items);
    this.entries.lastLossAt = timestampOf(systemClock());
    this.#warnings[noun + why] ??= new SummedWarning(this.#log, (count) => `lost ${counted(count, noun)}: ${why}`);
    this.#warnings[noun + why]?.add(items);
    const [fromMs, toMs] = [from, to].map((time) => (time === 0n ? undefined : millisecondsOf(time)));
    this.onLoss({ noun, why, items });
    this.announce({ noun, why, items, fromMs, toMs });
  }

  /** Counts a gap in the `beforeMs` up to an error, logs that, and has the destination told. */
  countContextGap(errorMs: number, beforeMs: number): void {
    const { entries } = this;
    entries.contextGaps = (entries.contextGaps ?? 0) + 1;
    entries.lastGapAt = timestampOf(systemClock());
    const describe = (count: number): string => `${counted(count, "gap")}: ${CONTEXT_DROPPED}`;
    this.#warnings[CONTEXT_DROPPED] ??= new SummedWarning(this.#log, describe);
    this.#warnings[CONTEXT_DROPPED]?.add(1);
    const gap = { noun: ITEM_NOUN.logs, why: CONTEXT_DROPPED, items: 1, gap: { source: "context", bytes: 0 } };
    this.onLoss(gap);
    this.announce({ ...gap, fromMs: errorMs - beforeMs, toMs: errorMs });
  }

  /** For items that were counted as skipped, and have been sent after all. */
  takeBackSkipped(items: number): void {
    if (items <= 0) return;
    this.entries.tally.skipped -= items;
    this.#takenBack.skipped += items;
  }

  get #takenBack(): DeliveryCounts {
    this.entries.takenBack ??= emptyCounts();
    return this.entries.takenBack;
  }

  /** Takes back the count of items that were thought to be gone, but had been delivered. */
  refund(items: number): void {
    const { tally } = this.entries;
    let left = items;
    for (const reason of ["evicted", "missing"] as const) {
      const wasLost = Math.min(left, tally.lost[reason] ?? 0);
      if (wasLost > 0) tally.lost[reason] = (tally.lost[reason] ?? 0) - wasLost;
      countLoss(this.#takenBack, reason, wasLost);
      left -= wasLost;
    }
    this.takeBackSkipped(Math.min(left, tally.skipped));
    this.saver.changed();
  }

  /** Queues a notice to the destination. */
  announce(loss: Loss): void {
    addLoss(this.entries.untold, loss);
    this.saver.changed();
    this.noticeWakeup.wake();
  }

  /** The notices that are queued, as one OTLP request. Call `delivered` once the destination has it. */
  notices(
    nowMs: number,
    resource: ReadonlyMap<string, string>,
  ): { request: Summary & { payload: Buffer }; delivered(): void } {
    const losses = structuredClone(this.entries.untold);
    const encoder = new LogsEncoder();
    for (const loss of losses) encoder.add(noticeOf(loss, nowMs, resource));
    const delivered = (): void => {
      this.entries.untold = withoutTold(this.entries.untold, losses);
      this.saver.changed();
    };
    return { request: encoder.finish(), delivered };
  }
}
