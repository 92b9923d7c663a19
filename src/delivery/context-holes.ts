import type { Head } from "../store/head.ts";
import type { Arrival, Sequence, StoredRecord } from "../store/record.ts";

/** Log records that a full spool has dropped from between two that it still has. */
export interface Hole {
  /** The first record after the hole. */
  before: Sequence;
  /** None of the dropped records arrived later than this. */
  arrival: Arrival | undefined;
}

/** A place in the stream: just after the record `seq`, where the running count of log items is `items`. */
export interface Place {
  seq: Sequence;
  items: number;
}

export function placeAfter({ seq, items, itemsBefore = Number.POSITIVE_INFINITY }: StoredRecord): Place {
  return { seq, items: itemsBefore + items };
}

/**
 * The hole between a place and the next log record, if it may have held context. A jump in the running count shows that
 * items are gone, and the head says up to where the spool has dropped any that were near an error.
 */
export function holeBetween(
  { droppedContext: dropped }: Head,
  place: Place,
  { seq, itemsBefore = 0, arrival }: Pick<StoredRecord, "seq" | "itemsBefore" | "arrival">,
): Hole | undefined {
  if (!dropped || dropped.through < place.seq || itemsBefore <= place.items) return undefined;
  return { before: seq, arrival: dropped.through < seq ? dropped.arrival : arrival };
}
