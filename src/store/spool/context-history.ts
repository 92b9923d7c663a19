// A sink with `context` sends the lines that came just before an error. A full spool gives those up last, and notes
// when it has had to, so that the sink can report that an error's context may be incomplete.
import type { Head } from "../head.ts";
import { arrivedWithin } from "../record.ts";
import type { SpoolParts } from "./parts.ts";
import type { Segment } from "./segment.ts";

/** Whether a sink may want some of the segment's lines as the context of an error. */
export function mayHoldContext({ spool, options, holders }: SpoolParts, segment: Segment): boolean {
  const reachMs = Math.max(0, ...holders().all.map(({ wantedHistory }) => wantedHistory?.reachMs ?? 0));
  if (reachMs === 0) return false;
  for (let later: Segment | undefined = segment; later; later = spool.after(later)) {
    if (later.highestSeverity >= options.protectedSeverity) return true;
    if (later.lastSeq > 0n && !arrivedWithin(reachMs, segment.lastArrival, later.lastArrival)) return false;
  }
  // The error may be yet to come.
  return true;
}

/** Call before a segment loses records for want of room. Returns whether the ledger has to be saved first. */
export function noteDroppedContext(parts: SpoolParts & { head: Head }, segment: Segment): boolean {
  const { head } = parts;
  if (segment.lastSeq <= (head.droppedContext?.through ?? 0n) || !mayHoldContext(parts, segment)) return false;
  head.droppedContext = { through: segment.lastSeq, arrival: segment.lastArrival };
  return true;
}
