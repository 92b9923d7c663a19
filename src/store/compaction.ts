import { messageOf } from "../system/errors.ts";
import { type Log, Trouble } from "../system/log.ts";
import { type BlockFormat, BlockWriter } from "./block-writer.ts";
import type { Readers } from "./readers.ts";
import type { Retention } from "./retention.ts";
import type { Segment } from "./segment.ts";
import type { Space } from "./space.ts";
import type { Spool } from "./spool.ts";

/** After a segment is closed. One that is delivered meanwhile is never rewritten. */
const DELAY_MS = 2000;
/** Less is no backlog worth the wear. */
const LEAST_BACKLOG = { segments: 3, bytes: 256 * 1024 };
const LEAST_SEGMENT_BYTES = 16 * 1024;
/** Blocks that hold less than this, on average, are mostly headers and have had nothing to compress against. */
const SMALL_BLOCK_BYTES = 8 * 1024;

export interface CompactionParts {
  spool: Spool;
  readers: Readers;
  retention: Retention;
  space: Space;
  format: BlockFormat;
  log: Log;
  isOpen(segment: Segment): boolean;
  /** Runs the job while nothing else is written, so that the room it was promised is there. */
  inTurn(job: () => Promise<void>): Promise<void>;
}

/** Rewrites the small blocks of a backlog as large zstd ones. Each segment keeps its name and all of its records. */
export class Compaction {
  readonly #parts: CompactionParts;
  readonly #trouble: Trouble;
  /** The number of the last segment that has been dealt with. */
  #through: number;
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(parts: CompactionParts) {
    this.#parts = parts;
    this.#trouble = new Trouble(parts.log);
    // Reading a whole backlog at each start would cost more than the few segments that a restart leaves as they are.
    this.#through = (parts.spool.segments.at(-4)?.number ?? 0) - 1;
  }

  schedule(): void {
    const newest = this.#parts.spool.segments.at(-1)?.number ?? 0;
    if (!this.#isStopped) this.#timer ??= setTimeout(() => void this.#compactThrough(newest), DELAY_MS).unref();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  async #compactThrough(last: number): Promise<void> {
    const { spool, retention, inTurn, isOpen } = this.#parts;
    try {
      for (
        let next = this.#next();
        next && next.number <= last && !isOpen(next) && this.#hasBacklog();
        next = this.#next()
      ) {
        const segment = next;
        this.#through = segment.number;
        await inTurn(() => retention.alone(() => this.#compact(segment)));
      }
    } catch (error) {
      this.#trouble.report("failed", `cannot compact the backlog: ${messageOf(error)}`);
    }
    this.#timer = undefined;
    if (spool.segments.some((each) => each.number > last && !isOpen(each))) this.schedule();
  }

  #next(): Segment | undefined {
    return this.#isStopped ? undefined : this.#parts.spool.after({ number: this.#through });
  }

  #hasBacklog(): boolean {
    const { spool, readers } = this.#parts;
    const confirmed = readers.confirmedThrough() ?? 0n;
    const waiting = spool.segments.slice(-LEAST_BACKLOG.segments).filter(({ lastSeq }) => lastSeq > confirmed);
    return (
      waiting.length >= LEAST_BACKLOG.segments ||
      waiting.reduce((sum, { size }) => sum + size, 0) >= LEAST_BACKLOG.bytes
    );
  }

  async #compact(segment: Segment): Promise<void> {
    const { spool, readers, retention, space, format } = this.#parts;
    const isWanted = !segment.isGone && format.codec !== "none" && segment.lastSeq > (readers.confirmedThrough() ?? 0n);
    if (!isWanted || segment.size < LEAST_SEGMENT_BYTES || !hasOnlySmallIntactBlocks(segment)) return;
    const blocks = new BlockWriter({ codec: "zstd", alignment: format.alignment }, spool.id);
    await retention.rewrite([segment], {
      blocks,
      room: Math.min(space.roomForDraft, segment.size),
      keep: (record) => record,
    });
  }
}

/** A segment that cannot be read whole now is left as it is, in case it can be later. */
function hasOnlySmallIntactBlocks(segment: Segment): boolean {
  let [blocks, plainBytes] = [0, 0];
  for (let block = segment.blockAt(0); block; block = segment.blockAt(block.end)) {
    if (block.kind === "damage" || !block.extension) return false;
    plainBytes += block.plainLength;
    if (++blocks >= 8 && plainBytes > 2 * blocks * SMALL_BLOCK_BYTES) return false;
  }
  return plainBytes < blocks * SMALL_BLOCK_BYTES;
}
