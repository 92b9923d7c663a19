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
  readonly #spool: Spool;
  readonly #limits: SpaceLimits;
  readonly #readerCount: () => number;
  /** Counted when first needed, since it takes a stat of every file, and kept up from then on. */
  #closed: { through: number; bytes: number } | undefined;
  #quarantined: number | undefined;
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

  /** Why `bytes` more do not fit, if they do not. */
  shortage(bytes: number, claimant: Claimant): string | undefined {
    const { maxTotal, minFree } = this.#limits;
    const allowance = claimant === "upkeep" ? this.#headroom : 0;
    if (maxTotal !== undefined && this.#dataBytes() + onDisk(bytes) > this.capacity + allowance) {
      return `the spool has reached file.max-total (${formatSize(maxTotal)})`;
    }
    const { free, total } = this.#disk(bytes);
    const floor = minFree ?? defaultMinFree(total);
    // Some file systems in RAM state no size at all.
    if (total > 0 && free - bytes < floor - allowance)
      return `the disk is down to file.min-free (${formatSize(floor)})`;
    return undefined;
  }

  /** If not, as when another program has filled the disk, dropping records would gain nothing. */
  wouldFitIfEmpty(bytes: number, claimant: Claimant): boolean {
    const segmentBytes = this.#dataBytes() - (this.#quarantined ?? 0);
    return this.shortage(bytes - segmentBytes, claimant) === undefined;
  }

  /** Call before the segment leaves the spool's list. */
  subtract(segment: Segment): void {
    if (this.#closed && segment.number <= this.#closed.through) this.#closed.bytes -= onDisk(segment.size);
  }

  recountQuarantine(): void {
    this.#quarantined = undefined;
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

  /** The reservation, the positions, the stream id and the drain state. */
  get #sidecarBytes(): number {
    return (1 + this.#readerCount()) * SLOT_FILE_BYTES + 2 * PAGE_BYTES;
  }

  #dataBytes(): number {
    const { segments, files, directory } = this.#spool;
    this.#closed ??= { through: -1, bytes: 0 };
    const closed = this.#closed;
    const firstUncounted = segments.findLastIndex((segment) => segment.number <= closed.through) + 1;
    for (const segment of segments.slice(firstUncounted, -1)) {
      closed.bytes += onDisk(segment.size);
      closed.through = segment.number;
    }
    const newest = segments.at(-1);
    this.#quarantined ??= quarantineBytes(files, directory) + bytesIn(files, join(directory, CHECKPOINT_DIRECTORY));
    return closed.bytes + (newest && newest.number > closed.through ? onDisk(newest.size) : 0) + this.#quarantined;
  }
}
