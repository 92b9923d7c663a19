import { closeSync, type FSWatcher, fstatSync, readSync, watch } from "node:fs";
import { addon } from "../../system/addon.ts";
import { monotonicMs } from "../../system/clock.ts";
import { DIRECT_SLICE_BYTES, type TextReader, type TextStream } from "../text/reader.ts";
import { bytesAt, holds, type Mark, markAfter, SAMPLE_BYTES } from "./mark.ts";

const chunk = Buffer.allocUnsafeSlow(DIRECT_SLICE_BYTES);

/** What is saved about a file. */
export interface Place {
  /** The name that it was found under, which a rotated file keeps. */
  path: string;
  inode: string;
  mark: Mark;
  /** At or before the mark: the start of the first line that is not stored yet. */
  resumeAt: number;
  modifiedMs: number;
  /** Tells a renamed file from a new one on the same inode, where the file system keeps it. */
  bornMs: number;
}

export interface TailedFileParts {
  fd: number;
  place: Place;
  reader: TextReader;
  /** All before the place's `resumeAt` is synced. */
  save(place: Place): void;
  changed(): void;
}

/** One open file, for as long as its content only grows. It owns the descriptor. */
export class TailedFile {
  readonly fd: number;
  readonly path: string;
  readonly inode: string;
  /** The first bytes that it has had, by which a shorter copy is known once the file itself is truncated. */
  firstBytes: Buffer;
  grewAt = monotonicMs();
  readonly isWatched: boolean;
  readonly #stream: TextStream;
  readonly #save: (place: Place) => void;
  readonly #watcher: FSWatcher | undefined;
  #place: Place;
  #offset: number;

  constructor({ fd, place, reader, save, changed }: TailedFileParts) {
    this.fd = fd;
    this.path = place.path;
    this.inode = place.inode;
    this.firstBytes = Buffer.from(bytesAt(fd, 0));
    this.#place = place;
    this.#offset = place.resumeAt;
    this.#save = save;
    this.#stream = reader.stream({ path: place.path, position: place.resumeAt });
    try {
      // Through the descriptor, so that it is this very file whatever its name has become.
      this.#watcher = watch(`/proc/self/fd/${fd}`, changed).on("error", changed);
    } catch {
      this.#watcher = undefined;
    }
    this.isWatched = this.#watcher !== undefined;
  }

  /** As far as it has been read, whether or not that is stored yet. */
  get place(): Place {
    return { ...this.#place, resumeAt: this.#stream.lines.position };
  }

  isIntact(): boolean {
    return holds(this.fd, this.#place.mark);
  }

  /** Reads one chunk. The promise resolves when there is room for another. */
  read(): Promise<void> | "end" | "rewritten" {
    const { mtimeMs } = fstatSync(this.fd);
    const bytes = chunk.subarray(0, readSync(this.fd, chunk, 0, this.#stream.sliceBytes, this.#offset));
    // After the read, so that the bytes cannot be of a content that came in between.
    if (!this.isIntact()) return "rewritten";
    if (bytes.length === 0) return "end";

    const { path, inode, mark, bornMs } = this.#place;
    if (this.#offset < SAMPLE_BYTES) this.firstBytes = Buffer.from(bytesAt(this.fd, 0));
    this.#place = { path, inode, mark: markAfter(mark, bytes, this.#offset), resumeAt: 0, modifiedMs: mtimeMs, bornMs };
    this.#offset += bytes.length;
    this.grewAt = monotonicMs();
    const writing = this.#stream.write(bytes, this.#saver());
    if (bytes.at(-1) === 0 && this.#stream.lines.position === this.#offset) this.#skipHole();
    return writing;
  }

  /** `what` is what to send of the unfinished: nothing if it will be read again here, and no half line if in a copy. */
  async close(what: "nothing" | "whole-lines" | "all"): Promise<void> {
    this.#watcher?.close();
    closeSync(this.fd);
    if (what === "all") await this.#stream.end(this.#saver());
    else await (what === "whole-lines" ? this.#stream.channel.flush() : this.#stream.channel.abandon());
  }

  #saver(): (resumeAt: number) => void {
    const place = this.#place;
    return (resumeAt) => this.#save({ ...place, resumeAt });
  }

  /** A writer that kept its offset through a truncation can leave gigabytes of zeros. */
  #skipHole(): void {
    this.#offset = Math.max(this.#offset, addon().nextData(this.fd, this.#offset));
    this.#stream.lines.position = this.#offset;
  }
}
