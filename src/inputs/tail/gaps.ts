// The evidence that whole generations of a log came and went unseen.
import { basename } from "node:path";
import type { Checkpoint } from "./checkpoint.ts";
import type { Generation } from "./generation.ts";
import { readingsOf, withoutCompression } from "./rotation-names.ts";
import type { FoundFile } from "./survey.ts";

export const CAUSES = {
  gone: "the file was deleted, truncated or rotated away before it was read",
  released: "the file was deleted while the store was full",
  forgotten: "the checkpoints are damaged, so it is not known whether the rotated files were read",
  missing: "a rotated file is missing",
  unreadable: "a rotated file is damaged, or compressed with neither gzip nor zstd",
} as const;

/** If more numbers than this are absent, they are not a count of rotations, but process ids or the like. */
const MOST_ABSENT_NUMBERS = 100;

/** One log, as a survey finds it. */
export interface LogHistory {
  /** The generations that were known before, with the files that they are now, if any. */
  known: [Generation, FoundFile | undefined][];
  /** The generations that are found for the first time, apart from the live file. */
  added: FoundFile[];
  /** Every file with the name of one of its rotations. */
  rotations: FoundFile[];
}

/**
 * Rotation deletes the oldest files first. So if any generation that was known is still there, nothing after it has been
 * deleted. If none is, there is no telling how many came between those and the oldest that is left.
 */
export function isDisconnected({ known, added }: LogHistory): boolean {
  const present = known.filter(([generation]) => !generation.isGone);
  if (added.length === 0 || present.length === 0) return false;
  if (present.some(([generation, file]) => file && (file.rotation || !file.isLive || generation.isEstablished)))
    return false;
  // A log that was empty has no content to be known by, so one new file is taken to be its first rotation. But if the
  // empty file has gone, only compression can have made that of it: after a rename it would have been found by its inode.
  const isCompressed = added.every(({ location }) => withoutCompression(location) !== location);
  const isFirstRotation = present.every(([{ checkpoint, isEstablished }, file]) =>
    file ? !isEstablished : isCompressed && !checkpoint.isRotated && checkpoint.fingerprint.offset === 0,
  );
  return !(isFirstRotation && added.length === 1);
}

/**
 * The same where only empty rotations are left, which never become generations. The log's last file has gone although
 * it was rotated, so those that came between may have gone too.
 */
export function isPushedOutByEmptyFiles({ known, rotations }: LogHistory): boolean {
  const present = known.filter(([generation]) => !generation.isGone);
  const wasOvertaken = ({ isRotated, fingerprint, modifiedMs }: Checkpoint): boolean =>
    !isRotated && fingerprint.offset > 0 && rotations.some((file) => file.size === 0 && file.modifiedMs > modifiedMs);
  return present.every(([, file]) => !file) && present.some(([{ checkpoint }]) => wasOvertaken(checkpoint));
}

/** Whether a number is absent from those that were given out since the last survey, as when `.1` and `.3` are new. */
export function lacksANumber({ known, added, rotations }: LogHistory): boolean {
  const numbersOf = (files: (FoundFile | undefined)[]): number[] =>
    files.flatMap((file) => file?.rotation?.number ?? []);
  const justRotated = known.filter(([{ checkpoint }]) => !checkpoint.isRotated).map(([, file]) => file);
  const recent = [...added, ...justRotated].filter((file) => file?.rotation?.number !== undefined);
  if (recent.length === 0) return false;
  const { scheme } = recent[0]?.rotation ?? {};
  const present = new Set(numbersOf(rotations.filter(({ rotation }) => rotation?.scheme === scheme)));
  const [lowest, highest] = [Math.min(...numbersOf(recent)), Math.max(...numbersOf(recent))];

  // Most schemes give the newest file the number 1, or 0. Some count upwards, and delete the low numbers in time.
  const before = known.map(([{ checkpoint }, file]) => ({
    file,
    number: readingsOf(basename(checkpoint.location))[0]?.number,
  }));
  const countsUpwards =
    Math.min(...present) < lowest || before.some(({ file, number }) => !file && number === lowest - 1);
  const newest = before.some(({ number }) => number === 0) ? 0 : 1;
  const first = countsUpwards ? lowest : Math.min(newest, lowest);
  const absent = highest - first - [...present].filter((number) => number >= first && number < highest).length;
  return absent > 0 && absent <= MOST_ABSENT_NUMBERS;
}
