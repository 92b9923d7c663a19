import type { DeliveryCounts } from "../ledger/delivery-counts.ts";
import { type BySignal, bySignal } from "../otlp/signal.ts";
import type { Dropped } from "../store/holders.ts";
import { earlierOf, laterOf, type Sequence } from "../store/record.ts";
import { isWithin, itemsIn, type Span } from "./spans.ts";

/** How far a reader has come in one signal. */
export interface SignalPosition {
  /** The reader has confirmed every record up to and including this one. */
  seq: Sequence;
  /** The stream's running count of items, up to `seq`. */
  items: number;
  /** The time of the record at `seq`, or 0. */
  time: bigint;
  /** Items ahead that were dropped, and are counted as lost or skipped already. */
  writtenOff: number;
  /** Items ahead that were dropped, but that the reader has in memory. They are lost only if it stops first. */
  onlyInMemory: Dropped[];
  bookmark?: Bookmark;
  /** What it has finished with beyond `seq`, in order. */
  spans?: Span[];
}

/** Notes that the first `done` items of the next record are finished with, so that a restart does not resend them. */
export interface Bookmark {
  /** Identifies that record. */
  id: string;
  /** Its sequence, in decimal, since it need not be the oldest that is pending. Earlier releases left it out. */
  seq?: string;
  done: number;
  /** What became of those items. */
  fate: DeliveryCounts;
}

/** The record that is half delivered, or 0. */
export function markedBy(bookmark: Bookmark | undefined): Sequence {
  return BigInt(bookmark?.seq ?? 0);
}

/** Whether the position has yet to pass this record. */
export function isAheadOf({ seq: reached, spans = [] }: Pick<SignalPosition, "seq" | "spans">, seq: Sequence): boolean {
  return seq > reached && !isWithin(spans, seq);
}

/** How many items the position has yet to pass, in a stream whose running count is `total`. */
export function itemsAhead({ items, writtenOff, spans }: SignalPosition, total: number): number {
  return Math.max(0, total - items - writtenOff - itemsIn(spans));
}

export type Position = BySignal<SignalPosition>;

/** `itemsBefore` are the stream's running counts before its oldest record. */
export function positionAtStart(itemsBefore: BySignal<number>, seq = 0n): Position {
  return bySignal((signal) => ({ seq, items: itemsBefore[signal], time: 0n, writtenOff: 0, onlyInMemory: [] }));
}

/** The earliest and the latest time of some dropped records. The list must not be empty. */
export function spanOf(dropped: readonly Dropped[]): [from: bigint, to: bigint] {
  return [dropped.map(({ from }) => from).reduce(earlierOf), dropped.map(({ to }) => to).reduce(laterOf)];
}
