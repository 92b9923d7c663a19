import type { Condition } from "../event/condition.ts";
import type { Tally } from "../ledger/tally.ts";
import { decodeLogs } from "../otlp/decode-logs.ts";
import { selectItems } from "../otlp/select.ts";
import type { StoredRecord } from "../store/record.ts";
import { takeRegexStall } from "../system/user-regex.ts";
import { nextTurn } from "../system/waiting.ts";
import type { Source, Take } from "./source.ts";

/** A sink's `when`: only the log records for which it holds are offered, and the others count as skipped. */
export class SelectingSource implements Source {
  readonly #source: Source;
  readonly #when: Condition;
  readonly #originals = new WeakMap<StoredRecord, StoredRecord>();

  constructor(source: Source, when: Condition) {
    this.#source = source;
    this.#when = when;
  }

  async take(take: Take, stop: AbortSignal): Promise<StoredRecord[] | undefined> {
    const records = await this.#source.take(take, stop);
    return records && this.#narrow(records);
  }

  confirm(record: StoredRecord, fate: Tally): void {
    const original = this.#originals.get(record) ?? record;
    fate.skipped += original.items - record.items;
    this.#source.confirm(original, fate);
  }

  async lookAhead(): Promise<StoredRecord[]> {
    return this.#narrow(await this.#source.lookAhead());
  }

  pending(): number | undefined {
    return this.#source.pending();
  }

  async #narrow(records: StoredRecord[]): Promise<StoredRecord[]> {
    const narrowed: StoredRecord[] = [];
    for (const record of records) {
      const wanted = record.flaw ? [true] : await this.#judge(record);
      const items = wanted.filter(Boolean).length;
      const selected =
        items === record.items
          ? record
          : { ...record, items, payload: selectItems(record.payload, (index) => wanted[index] === true) };
      if (selected !== record) this.#originals.set(selected, record);
      narrowed.push(selected);
    }
    return narrowed;
  }

  async #judge({ payload }: StoredRecord): Promise<boolean[]> {
    const wanted: boolean[] = [];
    for (const event of decodeLogs(payload)) {
      try {
        wanted.push(this.#when(event));
      } catch {
        // Sending a record too many is the lesser fault.
        wanted.push(true);
        if (takeRegexStall()) await nextTurn();
      }
    }
    return wanted;
  }
}
