import { addTally, countLoss, emptyTally, LOSS_REASONS, type LossReason, type Tally } from "../ledger/tally.ts";
import { type BySignal, bySignal, ITEM_NOUN, SIGNALS, type Signal } from "../otlp/signal.ts";
import { type Log, Tallied } from "../system/log.ts";
import { counted } from "../system/text.ts";
import type { Extent } from "./head.ts";
import { earlierOf, laterOf, type RecordFacts, type Sequence, signalOf } from "./record.ts";

/** The reader that stands for whichever replay client drains. No sink can have its name. */
export const DRAIN = "_drain";

export function describeReader(name: string): string {
  return name === DRAIN ? "replay" : `sink "${name}"`;
}

/** How far a reader has come in one signal. */
export interface Mark {
  seq: Sequence;
  /** The stream's running count of items, up to `seq`. */
  items: number;
}

export interface Progress {
  signals: readonly Signal[];
  marks: BySignal<Mark>;
  /** Saved with the marks, so that the two agree after any crash. */
  tally: Tally;
  /** What is found missing up to here was dropped to make room, not damaged. */
  evictedThrough: Sequence;
}

export function progressFromStart(itemsBefore: BySignal<number>): Progress {
  return {
    signals: SIGNALS,
    marks: bySignal((signal) => ({ seq: 0n, items: itemsBefore[signal] })),
    tally: emptyTally(),
    evictedThrough: 0n,
  };
}

/** One reader's place in a store. */
export class Position {
  readonly progress: Progress;
  readonly #head: Extent;
  readonly #log: Log;
  readonly #moved: () => void;
  readonly #losses: Record<string, Tallied> = {};

  constructor(progress: Progress, head: Extent, log: Log, moved: () => void) {
    this.progress = progress;
    this.#head = head;
    this.#log = log;
    this.#moved = moved;
  }

  after(signal: Signal): Sequence {
    return this.progress.marks[signal].seq;
  }

  /** The reader needs no record of this signal up to this one again. `fate` is what became of its items. */
  confirm(record: RecordFacts, fate: Tally): void {
    const signal = signalOf(record.type);
    const mark = this.progress.marks[signal];
    if (record.seq <= mark.seq) return;
    if (record.itemsBefore !== undefined) {
      this.#lose(signal, record.itemsBefore - mark.items);
      mark.items = record.itemsBefore + record.items;
    }
    mark.seq = record.seq;
    addTally(this.progress.tally, fate);
    this.#moved();
  }

  /** For a reader that takes all signals in one order: it has had everything up to here. */
  passThrough(seq: Sequence): void {
    for (const mark of Object.values(this.progress.marks)) mark.seq = laterOf(mark.seq, seq);
  }

  /** The items of its signal before this record were delivered, though never confirmed. */
  creditUpTo({ type, itemsBefore = 0 }: RecordFacts): void {
    const mark = this.progress.marks[signalOf(type)];
    this.progress.tally.delivered += Math.max(0, itemsBefore - mark.items);
    mark.items = Math.max(mark.items, itemsBefore);
  }

  /** The loss is counted when the reader gets there, since it may have read some of those records already. */
  noteEviction(through: Sequence): void {
    if (through <= this.confirmedThrough()) return;
    this.progress.evictedThrough = through;
    this.#moved();
  }

  /** The reader has confirmed every record of this signal that could be read. */
  catchUp(signal: Signal): void {
    const wasBehind = this.after(signal) < this.#head.newest[signal];
    this.#lose(signal, this.pending(signal));
    this.#jumpToHead(signal);
    if (wasBehind) this.#moved();
  }

  /** The reader needs no record up to here, of any signal. */
  confirmedThrough(): Sequence {
    for (const signal of SIGNALS) {
      if (!this.progress.signals.includes(signal)) this.progress.tally.skipped += this.#jumpToHead(signal);
      else if (this.after(signal) >= this.#head.newest[signal]) this.catchUp(signal);
    }
    return SIGNALS.map((signal) => this.after(signal)).reduce(earlierOf);
  }

  pending(signal: Signal): number {
    if (!this.progress.signals.includes(signal)) return 0;
    return Math.max(0, this.#head.totals[signal] - this.progress.marks[signal].items);
  }

  /** Gives up on all that is pending. */
  abandon(reason: LossReason): void {
    for (const signal of this.progress.signals) {
      this.#lose(signal, this.pending(signal), reason);
      this.#jumpToHead(signal);
    }
    this.#moved();
  }

  /** Returns the items passed over. */
  #jumpToHead(signal: Signal): number {
    const passed = this.#head.totals[signal] - this.progress.marks[signal].items;
    this.progress.marks[signal] = { seq: this.#head.last, items: this.#head.totals[signal] };
    return Math.max(0, passed);
  }

  #lose(signal: Signal, items: number, stated?: LossReason): void {
    if (items <= 0) return;
    const reason = stated ?? (this.after(signal) < this.progress.evictedThrough ? "evicted" : "missing");
    const key = `${signal} ${reason}`;
    countLoss(this.progress.tally, reason, items);
    this.#losses[key] ??= new Tallied(
      this.#log,
      (count) => `lost ${counted(count, ITEM_NOUN[signal])}: ${LOSS_REASONS[reason]}`,
    );
    this.#losses[key].add(items);
    this.#moved();
  }
}

export function describePending(position: Position): string {
  const signals = SIGNALS.filter((signal) => position.pending(signal) > 0);
  return signals.map((signal) => counted(position.pending(signal), ITEM_NOUN[signal])).join(", ") || "no records";
}
