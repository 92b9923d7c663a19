// A rotated or deleted file is kept open for a while, since its writer may not have moved to the new file yet.
import { MIB } from "../../options/values.ts";
import { monotonicMs } from "../../system/clock.ts";
import type { Generation } from "./generation.ts";

/** A file is closed once it has been read and has been quiet this long. The shorter time is for one past MAX_DELETED. */
export const LINGER_MS = { usual: 30_000, short: 1000 };

/** A deleted file takes space for as long as it is open. Past these, one is held only while it is being read. */
const MAX_DELETED = { files: 4, bytes: 8 * MIB };

export interface Lingering {
  toClose: Generation[];
  /** Even without those, more deleted files are open than there should be. */
  holdsTooMuch: boolean;
}

/** `isStalled` says that the store is full, so that nothing is being read. */
export function reviewLingering(generations: Generation[], isStalled: boolean): Lingering {
  const held = { files: 0, bytes: 0 };
  const result: Lingering = { toClose: [], holdsTooMuch: false };
  for (const generation of generations) {
    const { openFile, file, unreadBytes } = generation;
    if (!openFile || (file?.isLive && !generation.checkpoint.packed)) continue;
    const quietMs = monotonicMs() - generation.activeAt;
    const deletedBytes = openFile.isDeleted ? openFile.diskBytes : undefined;
    const isTooMuch =
      deletedBytes !== undefined && (held.files >= MAX_DELETED.files || held.bytes + deletedBytes > MAX_DELETED.bytes);
    const isDone = unreadBytes === 0 && quietMs >= (isTooMuch ? LINGER_MS.short : LINGER_MS.usual);
    if (isDone || (isTooMuch && (isStalled || quietMs >= LINGER_MS.usual))) result.toClose.push(generation);
    else if (isTooMuch) result.holdsTooMuch = true;
    else if (deletedBytes !== undefined) [held.files, held.bytes] = [held.files + 1, held.bytes + deletedBytes];
  }
  return result;
}
