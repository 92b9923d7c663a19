// Tells the two kinds of bad bytes at the end of a segment apart.
//
// A power cut leaves a torn write, which was never acknowledged. A disk writes each sector whole or not at all, so the
// file then ends inside the block, or a sector of the block is still all zeros. Anything else was written in full, and
// so may have been acknowledged before it was damaged.
import type { ReadableFile } from "../../system/files.ts";
import { AT, headerCrc, MARKER } from "./block-layout.ts";
import { type Damage, readHeader } from "./block-reader.ts";

const SECTOR_BYTES = 512;
const MAX_HEADER_BYTES = MARKER.length + 0xffff;

/**
 * Whether these bytes may be what is left of a block that was written in full. The block before them ends at
 * `previousEnd`, and there are only zeros in between.
 */
export function wasWrittenInFull(file: ReadableFile, size: number, damage: Damage, previousEnd: number): boolean {
  if (file.hasLostPages) return true;
  const { offset, torn } = damage;
  const header = readHeader(file, size, offset);
  if (header?.kind === "block") return !hasBlankSector(file, offset, header.end);

  const bytes = Buffer.alloc(Math.min(size - offset, MAX_HEADER_BYTES));
  file.read(bytes, offset);
  // A few stray bytes in the padding are too little to have been a block.
  if (bytes.length < AT.extension || bytes.filter((byte) => byte !== 0).length < MARKER.length) return false;
  if (isOnlyLengthWrong(bytes)) return true;
  if (torn) return false;
  const hasMarker = MARKER.filter((byte, index) => bytes[index] === byte).length > MARKER.length / 2;
  // The sector in which the block began was not written, and this is a later one.
  if (!hasMarker && sectorOf(offset) > previousEnd) return false;
  const headerBytes = hasMarker ? MARKER.length + bytes.readUInt16LE(AT.headerLength) : AT.extension;
  return !hasBlankSector(file, offset, offset + headerBytes);
}

const sectorOf = (offset: number): number => offset - (offset % SECTOR_BYTES);

function hasBlankSector(file: ReadableFile, start: number, end: number): boolean {
  const sector = Buffer.alloc(SECTOR_BYTES);
  for (let offset = sectorOf(start); offset < end; offset += SECTOR_BYTES) {
    file.read(sector, offset);
    if (sector.every((byte) => byte === 0)) return true;
  }
  return false;
}

/** A bad byte in a header's length makes the header seem to run on past the end of what was written. */
function isOnlyLengthWrong(block: Buffer): boolean {
  const mended = Buffer.from(block);
  for (const index of [AT.headerLength, AT.headerLength + 1]) {
    for (let byte = 0; byte <= 0xff; byte++) {
      if (byte === block[index]) continue;
      mended[index] = byte;
      const bodyStart = MARKER.length + mended.readUInt16LE(AT.headerLength);
      const isInRange = bodyStart >= AT.extension && bodyStart <= mended.length;
      if (isInRange && headerCrc(mended, bodyStart) === mended.readUInt32LE(AT.headerCrc)) return true;
    }
    mended[index] = block[index] as number;
  }
  return false;
}
