import { closeSync, constants, openSync } from "node:fs";
import { Socket } from "node:net";
import type { TextReader } from "../text/reader.ts";
import { pump } from "../text/run.ts";

/** Reads one writer after another, until `stop`. */
export async function followFifo(path: string, reader: TextReader, stop: AbortSignal): Promise<void> {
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
