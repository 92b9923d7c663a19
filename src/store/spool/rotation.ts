import type { Mutex } from "../../system/waiting.ts";
import type { FileStoreOptions } from "./parts.ts";
import type { SegmentWriter } from "./segment-writer.ts";

/** A segment that fills within this time may grow on until the time is up, so that a burst makes few files. */
const BUSY_MS = 1000;

/** Decides when the segment that is being written is closed, so that the next write begins a new one. */
export class Rotation {
  readonly #options: FileStoreOptions;
  readonly #writer: SegmentWriter;
  readonly #writing: Mutex;
  readonly #onClosed: () => void;
  #timer: NodeJS.Timeout | undefined;

  /** `writing` is held by whatever uses the writer. */
  constructor(options: FileStoreOptions, writer: SegmentWriter, writing: Mutex, onClosed: () => void) {
    this.#options = options;
    this.#writer = writer;
    this.#writing = writing;
    this.#onClosed = onClosed;
  }

  /** Only closed segments can be deleted, so under a small cap they must be small too. */
  get segmentBytes(): number {
    return Math.min(this.#options.segmentBytes, (this.#options.maxTotal ?? Number.POSITIVE_INFINITY) / 8);
  }

  closeIfFull(): void {
    const { written, segment } = this.#writer;
    if (written < this.segmentBytes) return;
    const { busySegmentBytes = 0, maxTotal = Number.POSITIVE_INFINITY, onFull } = this.#options;
    // Under `drop-oldest` segments stay smaller, since a thinned copy has to fit in the headroom.
    const most = Math.min(busySegmentBytes / (onFull === "drop-oldest" ? 8 : 1), maxTotal / 32);
    if (written >= most || this.#writer.ageMs >= BUSY_MS) return this.close();
    const close = async (): Promise<void> => void (this.#writer.segment === segment && this.close());
    this.#timer ??= setTimeout(() => void this.#writing.run(close), BUSY_MS - this.#writer.ageMs).unref();
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#writer.close();
    this.#onClosed();
  }
}
