import { addon } from "../../system/addon.ts";
import { bytesAt } from "./disk.ts";

export const SAMPLE_BYTES = 256;

export type Sample = [length: number, crc: number];

/** Enough of a file's content up to `offset` to know it again, under any name and inode. */
export interface Fingerprint {
  offset: number;
  /** Of its first bytes, and of those just before the offset. */
  head: Sample;
  tail: Sample;
}

export const EMPTY: Fingerprint = { offset: 0, head: [0, 0], tail: [0, 0] };

export const sampleOf = (bytes: Buffer): Sample => [bytes.length, addon().crc32c(bytes, 0, bytes.length, 0)];

export const isSameSample = (a: Sample, b: Sample): boolean => a[0] === b[0] && a[1] === b[1];

export const firstBytesOf = (fd: number): Buffer => bytesAt(fd, 0, SAMPLE_BYTES);

/** Undefined if the file ends sooner or is truncated meanwhile, since the samples could then be of two contents. */
export function fingerprintAt(fd: number, offset: number): Fingerprint | undefined {
  const length = Math.min(offset, SAMPLE_BYTES);
  const [head, tail] = [sampleOf(bytesAt(fd, 0, length)), sampleOf(bytesAt(fd, offset - length, length))];
  const fingerprint = { offset, head, tail };
  return head[0] === length && tail[0] === length && holds(fd, fingerprint) ? fingerprint : undefined;
}

/** From the bytes that were read at `position`, since by now the file may hold others. */
export function extended(fingerprint: Fingerprint, bytes: Buffer, position: number): Fingerprint {
  const offset = position + bytes.length;
  if (offset <= fingerprint.offset) return fingerprint;
  const [headLength, headCrc] = fingerprint.head;
  const headEnd = Math.min(offset, SAMPLE_BYTES);
  const growsHead = position <= headLength && headLength < headEnd;
  const head: Sample = growsHead
    ? [headEnd, addon().crc32c(bytes, headLength - position, headEnd - position, headCrc)]
    : fingerprint.head;
  return { offset, head, tail: sampleOf(bytes.subarray(-SAMPLE_BYTES)) };
}

/** Whether the file has the content that the fingerprint was taken from. */
export function holds(fd: number, { offset, head, tail }: Fingerprint): boolean {
  const isAt = (position: number, sample: Sample): boolean =>
    isSameSample(sampleOf(bytesAt(fd, position, sample[0])), sample);
  return isAt(0, head) && isAt(offset - tail[0], tail);
}

/** Finds, among thousands of things, those whose fingerprint could be of a file with the given first bytes. */
export class HeadIndex<T> {
  readonly #byLength = new Map<number, Map<number, Set<T>>>();

  add({ head: [length, crc] }: Fingerprint, item: T): void {
    const byCrc = this.#byLength.get(length) ?? new Map<number, Set<T>>();
    this.#byLength.set(length, byCrc.set(crc, (byCrc.get(crc) ?? new Set<T>()).add(item)));
  }

  delete({ head: [length, crc] }: Fingerprint, item: T): void {
    this.#byLength.get(length)?.get(crc)?.delete(item);
  }

  /** Many files can start with the same banner, so `most` bounds the work for each. */
  find(firstBytes: Buffer, most: number): T[] {
    const found: T[] = [];
    for (const [length, byCrc] of this.#byLength) {
      if (length > firstBytes.length) continue;
      for (const item of byCrc.get(addon().crc32c(firstBytes, 0, length, 0)) ?? [])
        if (found.push(item) === most) return found;
    }
    return found;
  }
}
