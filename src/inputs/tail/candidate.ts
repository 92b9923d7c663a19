import { closeSync } from "node:fs";
import { type Compression, compressionOf, unpacked } from "./compressed.ts";
import { openExactly, withFile } from "./disk.ts";
import {
  EMPTY,
  type Fingerprint,
  fingerprintAt,
  firstBytesOf,
  isSameSample,
  SAMPLE_BYTES,
  sampleOf,
} from "./fingerprint.ts";
import type { FoundFile } from "./survey.ts";
import { endOfText } from "./zeros.ts";

/** What a compressed file holds, as far as it can be unpacked. */
export interface Content {
  firstBytes: Buffer;
  fingerprint: Fingerprint;
  isDamaged: boolean;
  /** Those of the fingerprints asked about whose last bytes it has. */
  reaches: Set<Fingerprint>;
}

/** A file that is not known to be any generation yet. It is not held open, since there may be thousands. */
export interface Candidate {
  file: FoundFile;
  /** These two are of the bytes on the disk, compressed or not. */
  firstBytes: Buffer;
  fingerprint: Fingerprint;
  compression: Compression | undefined;
  /** Set once it has been unpacked to its end. */
  content?: Content;
}

/** Undefined if the file has been moved or truncated since the survey. */
export function candidateOf(file: FoundFile): Candidate | undefined {
  return withFile(file, (fd) => {
    const firstBytes = firstBytesOf(fd);
    const compression = compressionOf(firstBytes);
    const fingerprint = fingerprintAt(fd, compression ? file.size : endOfText(fd, file.size));
    return fingerprint && { file, firstBytes, compression, fingerprint };
  });
}

export const canUnpack = ({ compression }: Candidate): boolean => compression === "gzip" || compression === "zstd";

export interface Unpacking {
  stop: AbortSignal;
  fingerprints?: Fingerprint[];
  onlyFirstBytes?: boolean;
}

/** Goes through a compressed file in constant memory. One that has moved seems damaged, until the next survey. */
export async function contentOf(
  { file, compression = "other" }: Candidate,
  { stop, fingerprints = [], onlyFirstBytes }: Unpacking,
): Promise<Content> {
  const content: Content = { firstBytes: Buffer.alloc(0), fingerprint: EMPTY, isDamaged: true, reaches: new Set() };
  const fd = openExactly(file);
  if (fd === undefined) return content;
  let [size, lastBytes] = [0, Buffer.alloc(0)];
  try {
    for await (const slice of unpacked(fd, compression)) {
      const window = Buffer.concat([lastBytes, slice]);
      if (size < SAMPLE_BYTES) content.firstBytes = window.subarray(0, SAMPLE_BYTES);
      const windowStart = size - lastBytes.length;
      for (const each of fingerprints.filter(({ offset }) => offset > size && offset <= size + slice.length)) {
        const end = each.offset - windowStart;
        if (isSameSample(sampleOf(window.subarray(end - each.tail[0], end)), each.tail)) content.reaches.add(each);
      }
      [size, lastBytes] = [size + slice.length, window.subarray(-SAMPLE_BYTES)];
      if (stop.aborted || (onlyFirstBytes && size >= SAMPLE_BYTES)) break;
    }
    content.isDamaged = false;
  } catch {
    // What came before the damage can still be read.
  } finally {
    closeSync(fd);
  }
  content.fingerprint = { offset: size, head: sampleOf(content.firstBytes), tail: sampleOf(lastBytes) };
  return content;
}
