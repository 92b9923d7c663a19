import type { Condition } from "../event/condition.ts";
import { Account, type Saver } from "../ledger/account.ts";
import { type DeliveryCounts, emptyCounts, type LossReason } from "../ledger/delivery-counts.ts";
import type { DestinationId } from "../ledger/destination.ts";
import { severitiesIn } from "../otlp/select.ts";
import { type BySignal, ITEM_NOUN, SIGNALS, type Signal } from "../otlp/signal.ts";
import type { Head } from "../store/head.ts";
import type { Dropped, Evicting, Holder, Lacks, WantedHistory } from "../store/holders.ts";
import { earlierOf, laterOf, type RecordFacts, type Sequence, type StoredRecord, signalOf } from "../store/record.ts";
import { type Log, logAbout } from "../system/log.ts";
import { counted } from "../system/text.ts";
import { Band, type BandState, isInBand } from "./band.ts";
import { historyFor, type Stretch } from "./context-progress.ts";
import { MissingItems } from "./missing-items.ts";
import { type Bookmark, isAheadOf, itemsAhead, markedBy } from "./position.ts";
import type { ReaderState } from "./reader-state.ts";
import { holesBetween, isWithin, itemsIn, joined, type Span } from "./spans.ts";

/** The name of the reader that stands for the draining replay client. No sink can have this name. */
export const DRAIN = "_drain";

export function describeReader(name: string): string {
  return name === DRAIN ? "the draining bridge" : `sink "${name}"`;
}

/**
 * One consumer of a store. It keeps its position and its account in step, so that the items delivered, pending,
 * skipped, quarantined and lost always add up to all that it was due.
 */
export class Reader implements Holder {
  readonly name: string;
  readonly state: ReaderState;
  readonly account: Account;
  isConfigured = false;
  when: Condition | undefined;
  bands: Band[] = [];
  readonly #head: Head;
  readonly #missing: MissingItems;

  constructor(name: string, state: ReaderState, head: Head, saver: Saver, log: Log) {
    this.name = name;
    this.state = state;
    this.account = new Account(state.account, saver, logAbout(describeReader(name), log));
    this.#head = head;
    this.#missing = new MissingItems(state, this.account, head);
    this.#setBands(state.bands);
  }

  get isDrain(): boolean {
    return this.name === DRAIN;
  }

  get destination(): DestinationId | undefined {
    return this.state.destination;
  }

  get lacks(): Lacks | undefined {
    const { seq: reached, spans = [] } = this.state.position.logs;
    if (spans.length === 0 && this.bands.length === 0) return undefined;
    const bands = this.bands.map((band) => ({ ...band.state, seq: band.confirmedThrough() }));
    return (seq, severity) => {
      const band = bands.find((each) => isInBand(each, seq, severity));
      return band ? seq > band.seq : isAheadOf({ seq: reached, spans }, seq);
    };
  }

  /** The spans of log records that the main position has yet to pass, oldest first. */
  get holes(): Span[] {
    const [newest, total] = [this.#head.newest.logs, this.#head.totals.logs];
    return holesBetween([...this.#finishedSpans, { after: newest, through: newest, from: total, to: total }]);
  }

  /** Where it has finished with every error, oldest first. */
  get stretchesWithErrorsSent(): Stretch[] {
    const newest = this.#head.newest.logs;
    const passedWithin = (from: Sequence, to: Sequence): Stretch[] =>
      this.#finishedSpans.map(({ after, through }) => [laterOf(after, from), earlierOf(through, to)]);
    if (!this.bands[0]) return passedWithin(0n, newest);
    const { after, until = newest } = this.bands[0].state;
    const through = this.bands.map((band) => band.confirmedThrough()).reduce(earlierOf, until);
    return [...passedWithin(0n, after), [after, through], ...passedWithin(until, newest)];
  }

  get wantedHistory(): WantedHistory | undefined {
    const { recalls } = this.account.entries;
    return recalls && this.isConfigured ? historyFor(recalls, this.#head) : undefined;
  }

  after(signal: Signal): Sequence {
    return this.#heldBackByBands(signal, this.state.position[signal].seq);
  }

  confirmedThrough(signal?: Signal): Sequence {
    if (!signal) return SIGNALS.map((each) => this.confirmedThrough(each)).reduce(earlierOf);
    return this.#heldBackByBands(
      signal,
      this.#isWaitingFor(signal) ? this.state.position[signal].seq : this.#head.last,
    );
  }

  pending(signal: Signal): number {
    return this.state.signals.includes(signal) ? this.#unfinishedItems(signal) : 0;
  }

  /**
   * From now on it reads these ranges of severities ahead of the rest. Bands that it has already stay for as long as
   * they have a backlog. Call it only while none of its records is being delivered.
   */
  arrangeBands(wanted: readonly Pick<BandState, "least" | "most">[]): void {
    this.settle();
    // A bookmark is void if the items of its record are shared out anew, so a change begins above any such record.
    const reached = laterOf((this.#finishedSpans.at(-1) as Span).through, markedBy(this.state.position.logs.bookmark));
    const isSettled = (band: Band): boolean => this.#isAtEndOf(band) && band.confirmedThrough() >= this.#head.last;
    if (this.bands.every(isSettled))
      return this.#setBands(wanted.map((range) => ({ ...range, after: reached, seq: reached, balance: 0 })));
    for (const { state } of this.bands) {
      if (wanted.length === 0) state.until ??= [reached, state.seq, markedBy(state.bookmark)].reduce(laterOf);
      else if (reached <= (state.until ?? reached)) state.until = undefined;
    }
  }

  /** Like `confirm`, for a span of log records anywhere in one of the `holes`. */
  confirmSpan(span: Span, counts: DeliveryCounts): void {
    const position = this.state.position.logs;
    const countMissing = (missing: number, after: Sequence): void => this.#missing.count("logs", missing, after);
    const [first, ...others] = joined([...this.#finishedSpans, span], countMissing) as [Span, ...Span[]];
    Object.assign(position, { seq: first.through, items: first.to, time: 0n, spans: others, bookmark: undefined });
    position.onlyInMemory = position.onlyInMemory.filter(({ seq }) => !isWithin([span], seq));
    this.account.add(counts);
  }

  /** The reader needs no record of this signal up to this one again. `counts` say what became of its items. */
  confirm(record: RecordFacts, counts: DeliveryCounts): void {
    const signal = signalOf(record.type);
    const position = this.state.position[signal];
    if (record.seq <= position.seq) return;
    this.countMissingBefore(record);
    if (record.itemsBefore !== undefined) position.items = record.itemsBefore + record.items;
    position.seq = record.seq;
    position.time = record.time;
    position.bookmark = undefined;
    position.spans &&= position.spans.filter(({ through }) => through > record.seq);
    if (position.onlyInMemory.length > 0)
      position.onlyInMemory = position.onlyInMemory.filter(({ seq }) => seq > record.seq);
    if (position.writtenOff > 0) this.#missing.refund(signal);
    this.account.add(counts);
  }

  /** Counts as skipped all that it lacks of this record, which is the oldest of its signal that it may still need. */
  skip(record: StoredRecord): void {
    const { seq, type, items, itemsBefore, flaw, payload } = record;
    const { lacks } = this;
    if (!lacks || signalOf(type) !== "logs") return this.confirm(record, { ...emptyCounts(), skipped: items });
    const severities = flaw ? [] : severitiesIn(payload);
    const hole = this.holes.find((each) => isWithin([each], seq));
    for (const band of this.bands) {
      const own = severities.filter((severity) => band.covers(seq, severity)).length;
      band.confirm(seq, own, emptyCounts());
      if (hole) band.state.balance -= own;
    }
    this.account.add({ ...emptyCounts(), skipped: severities.filter((severity) => lacks(seq, severity)).length });
    if (!hole) return;
    const [from, to] = itemsBefore === undefined ? [hole.from, hole.from] : [itemsBefore, itemsBefore + items];
    this.confirmSpan({ after: hole.after, through: seq, from, to }, emptyCounts());
  }

  /** For a reader that takes all signals in one order: this record is delivered, and nothing before it is left. */
  confirmInOrder(record: RecordFacts): void {
    this.confirm(record, { ...emptyCounts(), delivered: record.items });
    for (const each of Object.values(this.state.position)) each.seq = laterOf(each.seq, record.seq);
  }

  /** The items up to these running counts were delivered, though their confirmation never came or was not saved. */
  creditThrough(totals: BySignal<number>): void {
    for (const signal of SIGNALS) {
      const position = this.state.position[signal];
      const passed = Math.max(0, totals[signal] - position.items);
      const countedAlready = Math.min(passed, position.writtenOff);
      position.writtenOff -= countedAlready;
      position.items += passed;
      this.account.add({ ...emptyCounts(), delivered: passed - countedAlready });
    }
  }

  /** Call with the next record of its signal that there is, when all before it are confirmed. */
  countMissingBefore({ type, itemsBefore = 0, time }: RecordFacts): void {
    this.#missing.pass(signalOf(type), itemsBefore, time);
  }

  /** Call when the reader has confirmed every record of this signal that could be read. */
  catchUp(signal: Signal): void {
    const wasBehind = this.state.position[signal].seq < this.#head.newest[signal];
    this.#missing.pass(signal, this.#head.totals[signal] - itemsIn(this.state.position[signal].spans), 0n);
    this.#jumpToHead(signal);
    if (wasBehind) this.account.saver.changed();
  }

  /** Moves past the signals that it does not want, counting them as skipped, and past those that have nothing new. */
  settle(): void {
    for (const signal of SIGNALS) {
      if (!this.state.signals.includes(signal)) this.state.account.tally.skipped += this.#giveUp(signal);
      else if (!this.#isWaitingFor(signal)) this.catchUp(signal);
    }
    for (const band of this.bands) if (this.#isAtEndOf(band)) band.settleBalance();
  }

  /** Gives up on all that is pending. */
  abandon(reason: LossReason): void {
    for (const signal of this.state.signals) this.account.lose(signal, reason, this.#giveUp(signal));
    this.account.saver.changed();
  }

  setBookmark(signal: Signal, bookmark: Bookmark | undefined): void {
    this.state.position[signal].bookmark = bookmark;
    this.account.saver.changed();
  }

  noteInMemory(signal: Signal, through: Sequence, after = 0n): void {
    this.#missing.noteInMemory(signal, through, after);
  }

  /** The reader no longer has any record of this signal in memory. */
  dropMemory(signal: Signal): void {
    this.noteInMemory(signal, 0n);
    this.#missing.writeOff(this.state.position[signal].onlyInMemory.splice(0));
  }

  expectEviction(evicting: Evicting | undefined): void {
    this.state.evicting = evicting;
    this.account.saver.changed();
  }

  /** Counts the dropped items that the reader had yet to read as lost or skipped now, before it reaches the gap. */
  writeOff(dropped: readonly Dropped[]): void {
    for (const [index, band] of this.bands.entries()) band.writeOff(dropped, index);
    this.#missing.writeOff(dropped);
  }

  /** `3 log records, 1 span`. */
  describePending(): string {
    const signals = SIGNALS.filter((signal) => this.pending(signal) > 0);
    return signals.map((signal) => counted(this.pending(signal), ITEM_NOUN[signal])).join(", ") || "no records";
  }

  get #finishedSpans(): Span[] {
    const { seq, items, spans = [] } = this.state.position.logs;
    return [{ after: 0n, through: seq, from: 0, to: items }, ...spans];
  }

  #setBands(states: BandState[] = []): void {
    this.state.bands = states.length > 0 ? states : undefined;
    this.bands = states.map((state) => new Band(state, this.#head, this.account));
  }

  #heldBackByBands(signal: Signal, seq: Sequence): Sequence {
    return signal === "logs" ? this.bands.reduce((least, band) => earlierOf(least, band.confirmedThrough()), seq) : seq;
  }

  #isAtEndOf({ state }: Band): boolean {
    return this.state.position.logs.seq >= earlierOf(state.until ?? this.#head.last, this.#head.newest.logs);
  }

  #isWaitingFor(signal: Signal): boolean {
    return this.state.signals.includes(signal) && this.state.position[signal].seq < this.#head.newest[signal];
  }

  #unfinishedItems(signal: Signal): number {
    const balance = signal === "logs" ? this.bands.reduce((sum, { state }) => sum + state.balance, 0) : 0;
    return Math.max(0, itemsAhead(this.state.position[signal], this.#head.totals[signal]) - balance);
  }

  /** Returns the items that were unfinished. */
  #giveUp(signal: Signal): number {
    const unfinished = this.#unfinishedItems(signal);
    this.#jumpToHead(signal);
    if (signal === "logs") for (const band of this.bands) band.abandon();
    return unfinished;
  }

  #jumpToHead(signal: Signal): void {
    const { last, totals } = this.#head;
    Object.assign(this.state.position[signal], { seq: last, items: totals[signal], writtenOff: 0, spans: undefined });
  }
}
