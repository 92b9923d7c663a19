import { join } from "node:path";
import { monotonicMs } from "../system/clock.ts";
import { bytesIn, defaultMinFree } from "../system/files.ts";
import { formatSize } from "../system/text.ts";
import { CHECKPOINT_DIRECTORY } from "./checkpoints.ts";
import { quarantineBytes } from "./quarantine.ts";
import type { Segment } from "./segment.ts";
import { SLOT_FILE_BYTES } from "./slot-file.ts";
import type { Spool } from "./spool.ts";

const PAGE_BYTES = 4096;
const MIB = 1024 * 1024;

export interface SpaceLimits {
  maxTotal: number | undefined;
  /** Undefined for the lesser of 5% and 64 MiB. */
  minFree: number | undefined;
}

/** Ingest must leave the headroom free. Work that gets the spool moving again, as setting aside does, may use it. */
export type Claimant = "ingest" | "upkeep";

export function onDisk(bytes: number): number {
  return Math.ceil(bytes / PAGE_BYTES) * PAGE_BYTES;
}

/** Decides whether more bytes fit under `file.max-total` and above `file.min-free`. */
export class Space {
  /** For a draft that is written beside ingest. */
  reserved = 0;
  readonly #spool: Spool;
  readonly #limits: SpaceLimits;
  readonly #readerCount: () => number;
  /** Counted when first needed, since it takes a stat of every file, and kept up from then on. */
  #closed: { through: number; bytes: number } | undefined;
  #side: number | undefined;
  #seen: { free: number; total: number; at: number } | undefined;

  constructor(spool: Spool, limits: SpaceLimits, readerCount: () => number) {
    this.#spool = spool;
    this.#limits = limits;
    this.#readerCount = readerCount;
  }

  /** What an empty spool has for ingest. */
  get capacity(): number {
    return (this.#limits.maxTotal ?? Number.POSITIVE_INFINITY) - this.#headroom - this.#sidecarBytes;
  }

  get bytes(): number {
    return this.#segmentBytes() + this.#sideBytes() + this.#sidecarBytes;
  }

  get isOverCap(): boolean {
    return this.#roomUnderCap("upkeep") < 0;
  }

  /** How many bytes more ingest may add, once so many have gone. */
  roomWithout(bytes: number): number {
    return Math.max(0, Math.min(this.#roomUnderCap("ingest"), this.#roomOnDisk("ingest", 0).room) + bytes);
  }

  /** For a segment's replacement. It gives back more than it takes, so it may go below `file.min-free`. */
  get roomForDraft(): number {
    return Math.min(this.#roomUnderCap("upkeep"), this.freeOnDisk);
  }

  get freeOnDisk(): number {
    const { free, total } = this.#disk(0);
    return total > 0 ? free : Number.POSITIVE_INFINITY;
  }

  /** Why `bytes` more do not fit, if they do not. */
  shortage(bytes: number, claimant: Claimant): string | undefined {
    const { maxTotal = 0 } = this.#limits;
    if (onDisk(bytes) > this.#roomUnderCap(claimant))
      return `the spool has reached file.max-total (${formatSize(maxTotal)})`;
    const { room, floor } = this.#roomOnDisk(claimant, bytes);
    return bytes > room ? `the disk is down to file.min-free (${formatSize(floor)})` : undefined;
  }

  /** If not, as when another program has filled the disk, dropping records would gain nothing. */
  wouldFitIfEmpty(bytes: number, claimant: Claimant): boolean {
    return this.shortage(bytes - this.#segmentBytes(), claimant) === undefined;
  }

  /** Call before the segment leaves the spool's list. */
  subtract(segment: Segment): void {
    if (this.#closed && segment.number <= this.#closed.through) this.#closed.bytes -= onDisk(segment.size);
  }

  /** For a segment that has taken another's place. */
  add(segment: Segment): void {
    if (this.#closed && segment.number <= this.#closed.through) this.#closed.bytes += onDisk(segment.size);
  }

  recountSideFiles(): void {
    this.#side = undefined;
  }

  #roomUnderCap(claimant: Claimant): number {
    if (this.#limits.maxTotal === undefined) return Number.POSITIVE_INFINITY;
    return this.capacity + this.#allowanceOf(claimant) - this.#segmentBytes() - this.#sideBytes() - this.reserved;
  }

  #roomOnDisk(claimant: Claimant, wanted: number): { room: number; floor: number } {
    const { free, total } = this.#disk(wanted);
    const floor = this.#limits.minFree ?? defaultMinFree(total);
    // Some file systems in RAM state no size at all.
    return {
      room: total > 0 ? free - floor + this.#allowanceOf(claimant) : Number.POSITIVE_INFINITY,
      floor,
    };
  }

  #allowanceOf(claimant: Claimant): number {
    return claimant === "upkeep" ? this.#headroom : 0;
  }

  /** Under load one look at the disk serves a few commits, as long as it is far from full. */
  #disk(bytes: number): { free: number; total: number } {
    const now = monotonicMs();
    const seen = this.#seen;
    if (seen && now - seen.at < 10 && seen.free - bytes > (this.#limits.minFree ?? 0) + 128 * MIB) return seen;
    const { free, total } = this.#spool.files.space(this.#spool.directory);
    this.#seen = { free, total, at: now };
    return this.#seen;
  }

  get #headroom(): number {
    return Math.min((this.#limits.maxTotal ?? Number.POSITIVE_INFINITY) / 8, MIB);
  }

  /** The reservation, the ledger, the positions, the stream id and the drain state. */
  get #sidecarBytes(): number {
    return (2 + this.#readerCount()) * SLOT_FILE_BYTES + 2 * PAGE_BYTES;
  }

  /** The quarantines, and the inputs' positions. */
  #sideBytes(): number {
    const { files, directory } = this.#spool;
    this.#side ??= quarantineBytes(files, directory) + bytesIn(files, join(directory, CHECKPOINT_DIRECTORY));
    return this.#side;
  }

  #segmentBytes(): number {
    const { segments } = this.#spool;
    this.#closed ??= { through: -1, bytes: 0 };
    const closed = this.#closed;
    const firstUncounted = segments.findLastIndex((segment) => segment.number <= closed.through) + 1;
    for (const segment of segments.slice(firstUncounted, -1)) {
      closed.bytes += onDisk(segment.size);
      closed.through = segment.number;
    }
    const newest = segments.at(-1);
    return closed.bytes + (newest && newest.number > closed.through ? onDisk(newest.size) : 0);
  }
}
