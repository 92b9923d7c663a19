import { readSync } from "node:fs";
import { addon } from "../../system/addon.ts";

export const SAMPLE_BYTES = 256;

type Sample = [length: number, crc: number];

/** How far a file has been read, with enough of its content to know it again under any name and inode. */
export interface Mark {
  offset: number;
  /** Of its first bytes, and of those just before the offset. */
  head: Sample;
  tail: Sample;
}

export const START: Mark = { offset: 0, head: [0, 0], tail: [0, 0] };

const sampleOf = (bytes: Buffer): Sample => [bytes.length, addon().crc32c(bytes, 0, bytes.length, 0)];

/** Fewer bytes if the file ends sooner. */
export function bytesAt(fd: number, position: number, length = SAMPLE_BYTES): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(fd, bytes, 0, length, position));
}

export function markAt(fd: number, offset: number): Mark {
  const length = Math.min(offset, SAMPLE_BYTES);
  return { offset, head: sampleOf(bytesAt(fd, 0, length)), tail: sampleOf(bytesAt(fd, offset - length, length)) };
}

/** From the bytes that were read, since by now the file may hold others. */
export function markAfter(mark: Mark, bytes: Buffer, position: number): Mark {
  const offset = position + bytes.length;
  if (offset <= mark.offset) return mark;
  const [headLength, headCrc] = mark.head;
  const headEnd = Math.min(offset, SAMPLE_BYTES);
  const growsHead = position <= headLength && headLength < headEnd;
  const head: Sample = growsHead
    ? [headEnd, addon().crc32c(bytes, headLength - position, headEnd - position, headCrc)]
    : mark.head;
  return { offset, head, tail: sampleOf(bytes.subarray(-SAMPLE_BYTES)) };
}

function startsAs(firstBytes: Buffer, { head: [length, crc] }: Mark): boolean {
  return firstBytes.length >= length && addon().crc32c(firstBytes, 0, length, 0) === crc;
}

/** Whether the file has the content that the mark was made in. */
export function holds(fd: number, mark: Mark, firstBytes: Buffer = bytesAt(fd, 0)): boolean {
  const [length, crc] = mark.tail;
  if (!startsAs(firstBytes, mark)) return false;
  const [foundLength, foundCrc] = sampleOf(bytesAt(fd, mark.offset - length, length));
  return foundLength === length && foundCrc === crc;
}

/** Whether the first `size` bytes of one file, going by samples, are those of another. */
export function isCopyOf(copy: number, size: number, original: number): boolean {
  return holds(original, markAt(copy, size));
}
