import { type BySignal, bySignal, SIGNALS, type Signal } from "../otlp/signal.ts";
import { removeFrom } from "../system/lists.ts";
import { Wakeup } from "../system/waiting.ts";
import { type Arrival, type NewRecord, type Sequence, type StoredRecord, signalOf } from "./record.ts";

/** Where a stream ends. */
export class Extent {
  /** No record has a higher sequence. */
  last: Sequence = 0n;
  /**
   * No record of the signal has a higher sequence. This saves a reader from searching for a signal that nobody sends.
   */
  newest: BySignal<Sequence> = bySignal(() => 0n);
  /** The running counts: how many items of each signal the stream has ever held. */
  totals: BySignal<number> = bySignal(() => 0);

  get items(): number {
    return SIGNALS.reduce((sum, signal) => sum + this.totals[signal], 0);
  }

  /** Numbers the record as the stream's next, and grows to include it. */
  extend({ type, time, payload, items, severity, arrival }: NewRecord): StoredRecord {
    const signal = signalOf(type);
    const itemsBefore = this.totals[signal];
    this.totals[signal] += items;
    this.newest[signal] = ++this.last;
    return { type, time, payload, items, severity, arrival, seq: this.last, itemsBefore };
  }

  copyFrom({ last, newest, totals }: Extent): this {
    this.last = last;
    this.newest = { ...newest };
    this.totals = { ...totals };
    return this;
  }
}

/** The end of what readers may see. They also wait here for more records. */
export class Head extends Extent {
  /** Records that a reader finds missing up to this sequence were dropped to make room, and not damaged. */
  evictedThrough: Sequence = 0n;
  /** The end of the newest segment that lost records for want of room while they may have been an error's context. */
  droppedContext: { through: Sequence; arrival: Arrival | undefined } | undefined;
  /** Whether readers may let records gather. They must not if that could fill the store, or if a crash would lose them. */
  hasRoomToSpare = false;
  /** The size of all the payloads that this process has published. */
  readonly publishedBytes = bySignal(() => 0);
  /** For each severity, the last sequence of the latest write that had a log record of it. */
  readonly #newestBySeverity = new Map<number, Sequence>();
  /** The records up to here were there before this process published any. */
  #inherited: Sequence | undefined;
  readonly #wakeups = bySignal(() => new Wakeup());
  readonly #anySignal = new Wakeup();
  readonly #conditions: { holds(): boolean; wakeup: Wakeup }[] = [];

  /** `records` are those by which `extent` is longer than the head was. */
  publish(extent: Extent, records: readonly NewRecord[]): void {
    for (const signal of SIGNALS) if (extent.newest[signal] !== this.newest[signal]) this.#wakeups[signal].wake();
    this.#anySignal.wake();
    this.#inherited ??= this.newest.logs;
    this.copyFrom(extent);
    for (const { type, payload, severity } of records) {
      this.publishedBytes[signalOf(type)] += payload.length;
      if (signalOf(type) === "logs") this.#newestBySeverity.set(severity, extent.newest.logs);
    }
    for (const { holds, wakeup } of this.#conditions) if (holds()) wakeup.wake();
  }

  /** Whether this process has published a log record after `seq` that is at least this severe. */
  hasSevereAfter(seq: Sequence, least: number): boolean {
    for (const [severity, newest] of this.#newestBySeverity) if (severity >= least && newest > seq) return true;
    return false;
  }

  /** Like `hasSevereAfter`, but also true if there are records after `seq` of which this process knows nothing. */
  mayHaveSevereAfter(seq: Sequence, least: number): boolean {
    return seq < (this.#inherited ?? this.newest.logs) || this.hasSevereAfter(seq, least);
  }

  /** Waits until `holds` is true after a write. That costs far less than waking for each record. */
  async waitUntil(holds: () => boolean, stop: AbortSignal, timeoutMs?: number): Promise<void> {
    const condition = { holds, wakeup: new Wakeup() };
    this.#conditions.push(condition);
    await condition.wakeup.wait(stop, timeoutMs);
    removeFrom(this.#conditions, condition);
  }

  /** Waits until a record of this signal is published or, if `signal` is undefined, a record of any. */
  wait(signal: Signal | undefined, stop: AbortSignal, timeoutMs?: number): Promise<void> {
    return (signal ? this.#wakeups[signal] : this.#anySignal).wait(stop, timeoutMs);
  }
}
