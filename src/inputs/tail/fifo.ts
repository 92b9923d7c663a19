import { closeSync, constants, openSync } from "node:fs";
import { Socket } from "node:net";
import type { TextReader } from "../text/reader.ts";
import { pump } from "../text/run.ts";
import type { Complaints } from "./complaints.ts";

export class Fifos {
  readonly #followed = new Map<string, { stop: AbortController; ended: Promise<void> }>();
  readonly #reader: TextReader;
  readonly #complaints: Complaints;

  constructor(reader: TextReader, complaints: Complaints) {
    this.#reader = reader;
    this.#complaints = complaints;
  }

  get size(): number {
    return this.#followed.size;
  }

  /** From now on it reads these paths, by inode, and no others. */
  follow(found: Map<string, string>): void {
    for (const [inode, fifo] of this.#followed) if (!found.has(inode)) fifo.stop.abort();
    for (const [inode, path] of found) {
      if (this.#followed.has(inode)) continue;
      const stop = new AbortController();
      const ended = followFifo(path, this.#reader, stop.signal).catch((error) => this.#complaints.add(path, error));
      this.#followed.set(inode, { stop, ended: ended.finally(() => this.#followed.delete(inode)) });
    }
  }

  async close(): Promise<void> {
    this.follow(new Map());
    await Promise.all([...this.#followed.values()].map(({ ended }) => ended));
  }
}

/** Reads one writer after another, until `stop`. */
async function followFifo(path: string, reader: TextReader, stop: AbortSignal): Promise<void> {
  const open = (): number => openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  // While this stays open, a writer that comes between two of our reads loses nothing.
  const keeper = open();
  try {
    while (!stop.aborted) {
      const pipe = new Socket({ fd: open(), readable: true, writable: false });
      const close = (): void => void pipe.destroy();
      stop.addEventListener("abort", close);
      await pump(pipe, reader.stream({ path })).finally(() => stop.removeEventListener("abort", close));
    }
  } finally {
    closeSync(keeper);
  }
}
