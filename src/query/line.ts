import type { Event, Glimpse } from "../event/event.ts";
import type { Sequence } from "../store/record.ts";

/** Where a log record is stored. It stays the same when its segment is rewritten. */
export interface LinePlace {
  /** The spool's name, since a directory can hold several. */
  spool: string;
  seq: Sequence;
  /** Among the items of that record. */
  index: number;
}

/** A stored log record. */
export interface Line {
  /** With its times corrected. */
  event: Event;
  place: LinePlace;
  /** The boot and the input in which it arrived. Undefined if another program stored it. */
  bootId: bigint | undefined;
  input: string | undefined;
  /** Its size as OTLP, before compression and without its share of the resource. */
  bytes: number;
}

/** Is shown each line that is only to be counted. `line` holds good until it returns, and the rest is as in `Line`. */
export type Visit = (line: Glimpse & Pick<Line, "bytes">, bootId: bigint | undefined) => void;

export type Direction = "forward" | "backward";
