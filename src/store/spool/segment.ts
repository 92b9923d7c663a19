import { Malformed } from "../../system/bytes.ts";
import type { ReadableFile } from "../../system/files.ts";
import type { Extension } from "../format/block-extension.ts";
import {
  type Block,
  type Damage,
  decodeRecords,
  findMarker,
  type Header,
  readBlock,
  readHeader,
  severityOf,
} from "../format/block-reader.ts";
import { wasWrittenInFull } from "../format/torn-write.ts";
import type { Arrival, Sequence, StoredRecord } from "../record.ts";
import type { Allocate } from "../store.ts";

/** How a segment reaches its file. */
export interface SegmentAccess {
  pathOf(segment: Segment): string;
  stat(segment: Segment): { size: number; inode: number } | undefined;
  open(segment: Segment): ReadableFile;
  /** Whether a block with this extension belongs to this spool. If it does not, the whole segment is set apart. */
  vouchFor(segment: Segment, extension: Extension): boolean;
}

/** A block with its records unpacked. */
export interface Contents {
  kind: "records";
  offset: number;
  end: number;
  records: StoredRecord[];
  extension: Extension | undefined;
}

/** How a segment ends. */
export interface Tail {
  last: Contents | undefined;
  /** What follows the last intact block, padding aside. */
  damage: Damage | undefined;
}

/** Within this many bytes, reading block by block is cheaper than a binary search. */
const NEAR_BYTES = 32 * 1024;

/** One file of blocks. Nothing about it is read until it is asked for. */
export class Segment {
  readonly number: number;
  readonly #access: SegmentAccess;
  /** Its file has been deleted, or a rewritten segment has taken its name. */
  isGone = false;
  /**
   * The inode of the file that its size and offsets describe. Another process may put a rewritten file in its place.
   */
  inode: number | undefined;
  #isSetApart = false;
  #size: number | undefined;
  #lastSeq: Sequence | undefined;
  #highestSeverity = 0;
  /** `#highestSeverity` covers the blocks before this offset. */
  #surveyedTo = 0;
  #lastArrival: { seq: Sequence; arrival: Arrival | undefined } | undefined;

  constructor(number: number, access: SegmentAccess) {
    this.number = number;
    this.#access = access;
  }

  /** The path is not cached, since a backlog can have tens of thousands of segments. */
  get path(): string {
    return this.#access.pathOf(this);
  }

  /** How far readers may read. It does not include a write that is in progress. */
  get size(): number {
    this.#size ??= this.#measure();
    return this.#size;
  }

  /** 0 if it holds no intact block. */
  get lastSeq(): Sequence {
    this.#lastSeq ??= this.tail().last?.records.at(-1)?.seq ?? 0n;
    return this.#lastSeq;
  }

  /** Of its log records. Each header is read only once, so a search for errors passes a known backlog without reading. */
  get highestSeverity(): number {
    while (this.#surveyedTo < this.size) {
      const found = readHeader(this.#access.open(this), this.size, this.#surveyedTo);
      if (found?.kind === "block") this.#highestSeverity = Math.max(this.#highestSeverity, severityOf(found));
      this.#surveyedTo = found?.end ?? this.size;
    }
    return this.#highestSeverity;
  }

  get lastArrival(): Arrival | undefined {
    if (this.#lastArrival?.seq !== this.lastSeq)
      this.#lastArrival = { seq: this.lastSeq, arrival: this.tail().last?.records.at(-1)?.arrival };
    return this.#lastArrival.arrival;
  }

  /** The writer calls this to let readers see what it has appended. */
  publish(size: number, lastSeq: Sequence): void {
    this.#size = size;
    this.#lastSeq = lastSeq;
  }

  /** From now on it reads as empty, and is never deleted. */
  setApart(): void {
    this.#isSetApart = true;
    this.#lastSeq = 0n;
  }

  /** Another process may have written to it, or replaced it. */
  refresh(): void {
    if (this.#size === undefined) return;
    const [size, inode] = [this.#size, this.inode];
    this.#size = this.#measure();
    this.isGone ||= this.#size < size || this.inode !== inode || this.inode === undefined;
    this.#lastSeq = undefined;
    this.#surveyedTo = 0;
  }

  blockAt(offset: number): Block | Damage | undefined {
    return this.#read(readBlock, offset);
  }

  /** Like `blockAt`, but it neither reads nor checks the body. */
  headerAt(offset: number): Header | Damage | undefined {
    return this.#read(readHeader, offset);
  }

  *contents(allocate?: Allocate, offset = 0): Generator<Contents | Damage> {
    for (let found = this.blockAt(offset); found; found = this.blockAt(found.end)) yield unpack(found, allocate);
  }

  /**
   * Undefined if a part is unreadable or was written by another program, since a rewrite would drop that part. The torn
   * end that a power cut leaves holds nothing to keep.
   */
  countRecords(): number | undefined {
    let records = 0;
    for (let block = this.blockAt(0); block; block = this.blockAt(block.end)) {
      if (block.kind === "damage" && block.torn && block.end === this.size) break;
      if (block.kind === "damage" || !block.extension) return undefined;
      records += block.extension.items.length;
    }
    return records;
  }

  /** An offset from which reading finds every record after `seq`, and few before it. */
  seek(seq: Sequence): number {
    let low = 0;
    for (let high = this.size; high - low > NEAR_BYTES; ) {
      const middle = Math.floor((low + high) / 2);
      const found = this.blockAt(this.#markerAfter(middle));
      // A marker may also stand inside another program's payload, so only blocks with our extension are trusted.
      if (found?.kind === "block" && found.extension && found.baseSeq <= seq) low = found.offset;
      else high = middle;
    }
    return low;
  }

  /** Reads back from the end only as far as it must, so the cost does not follow the segment's size. */
  tail(): Tail {
    for (let reach = NEAR_BYTES; ; reach *= 4) {
      const from = Math.max(0, this.size - reach);
      let lastOffset: number | undefined;
      let damage: Damage | undefined;
      for (let found = this.blockAt(from && this.#markerAfter(from)); found; found = this.blockAt(found.end)) {
        if (found.kind === "block") lastOffset = found.offset;
        damage = found.kind === "damage" ? found : undefined;
      }
      const lastBlock = lastOffset === undefined ? undefined : this.blockAt(lastOffset);
      const last = lastBlock && unpack(lastBlock);
      if (last?.kind === "records") return { last, damage };
      if (last) return this.#tailByFullScan();
      if (from === 0) return { last: undefined, damage };
    }
  }

  /** The blocks after the last intact one that may have been acknowledged. What a power cut tore is left out. */
  ruinedBlocksIn({ last }: Tail): Pick<Damage, "offset" | "extension">[] {
    const ruined: Pick<Damage, "offset" | "extension">[] = [];
    let end = last?.end ?? 0;
    for (const found of this.contents(undefined, end)) {
      if (found.kind === "damage" && wasWrittenInFull(this.#access.open(this), this.size, found, end))
        ruined.push(found);
      end = found.end;
    }
    // Pages that cannot be read come as zeros, which pass for padding.
    if (end < this.size && this.#access.open(this).hasLostPages) ruined.push({ offset: end });
    return ruined;
  }

  /** Whether the file is named like our segments but holds none of our blocks. Such a file is never deleted. */
  isForeign(): boolean {
    const first = this.lastSeq === 0n ? this.blockAt(0) : undefined;
    return this.#isSetApart || (first?.kind === "damage" && !first.torn && !first.extension);
  }

  #read<T extends Header | Damage>(
    read: (file: ReadableFile, size: number, offset: number) => T | undefined,
    offset: number,
  ): T | undefined {
    const file = offset < this.size && !this.#isSetApart ? this.#access.open(this) : undefined;
    const found = file && !this.isGone ? read(file, this.size, offset) : undefined;
    return found?.extension && !this.#access.vouchFor(this, found.extension) ? undefined : found;
  }

  #measure(): number {
    const found = this.#access.stat(this);
    this.inode = found?.inode;
    return found?.size ?? 0;
  }

  #tailByFullScan(): Tail {
    let tail: Tail = { last: undefined, damage: undefined };
    for (const found of this.contents()) {
      tail = found.kind === "records" ? { last: found, damage: undefined } : { last: tail.last, damage: found };
    }
    return tail;
  }

  #markerAfter(offset: number): number {
    return findMarker(this.#access.open(this), this.size, offset);
  }
}

export function unpack(found: Block | Damage, allocate: Allocate = Buffer.allocUnsafe): Contents | Damage {
  if (found.kind === "damage") return found;
  const { offset, end, extension } = found;
  try {
    return { kind: "records", offset, end, extension, records: decodeRecords(found, allocate) };
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    return { kind: "damage", offset, end, reason: error.message, torn: false };
  }
}
