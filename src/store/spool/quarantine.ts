import { basename, join } from "node:path";
import { bySignal } from "../../otlp/signal.ts";
import { type Files, sizesIn } from "../../system/files.ts";
import { type Log, stderrLog } from "../../system/log.ts";
import { formatSize, shortened } from "../../system/text.ts";
import { Mutex } from "../../system/waiting.ts";
import { totalsAfter } from "../format/block-extension.ts";
import { BlockWriter } from "../format/block-writer.ts";
import { Extent } from "../head.ts";
import type { NewRecord, QuarantineNote } from "../record.ts";
import { SegmentWriter } from "./segment-writer.ts";
import { Spool, type SpoolLocation, spoolsIn } from "./spool.ts";

export const QUARANTINE_DIRECTORY = "quarantine";
const MAX_REASON_LENGTH = 300;

/** Each sink's quarantine is a spool of its own, so that every command for spools works on it. */
export function quarantineOf(sink: string, { directory, name }: SpoolLocation): SpoolLocation {
  return { directory: join(directory, QUARANTINE_DIRECTORY), name: `${sink}.${name}` };
}

export function sinksWithQuarantine(files: Files, { directory, name }: SpoolLocation): string[] {
  const quarantines = spoolsIn(files, join(directory, QUARANTINE_DIRECTORY)).map((each) => each.name);
  return quarantines.filter((each) => each.endsWith(`.${name}`)).map((each) => each.slice(0, -`.${name}`.length));
}

/** For a sink that has a new name. A file that already has the new name stays as it is. */
export async function renameQuarantine(files: Files, location: SpoolLocation, from: string, to: string): Promise<void> {
  const spool = new Spool(files, quarantineOf(from, location), stderrLog);
  for (const { path } of spool.segments) {
    const renamed = join(spool.directory, to + basename(path).slice(from.length));
    if (!files.stat(renamed)) await files.rename(path, renamed);
  }
}

function quarantineBytes(files: Files, spoolDirectory: string): number {
  return sizesIn(files, join(spoolDirectory, QUARANTINE_DIRECTORY)).reduce((sum, size) => sum + size, 0);
}

export interface QuarantineParts {
  files: Files;
  /** The spool that the quarantines sit beside. */
  location: SpoolLocation;
  /** For all sinks together. */
  maxBytes(): number;
  log: Log;
  /** Runs `write` if the spool's own limits leave room for it, and otherwise rejects. */
  withRoomFor?(bytes: number, write: () => Promise<void>): Promise<void>;
}

/** Keeps what a destination refused. It holds nothing open, so an operator may delete its files at any time. */
export class Quarantine {
  readonly #parts: QuarantineParts;
  readonly #mutex = new Mutex();

  constructor(parts: QuarantineParts) {
    this.#parts = parts;
  }

  /** Resolves once the records would survive a power cut. */
  add(sink: string, records: NewRecord[], note: QuarantineNote): Promise<void> {
    const { files, location, log } = this.#parts;
    const quarantined = { ...note, reason: shortened(note.reason, MAX_REASON_LENGTH) };
    return this.#mutex.run(async () => {
      const spool = new Spool(files, quarantineOf(sink, location), log);
      await this.#append(spool, records, quarantined).finally(() => spool.close());
    });
  }

  async #append(spool: Spool, records: NewRecord[], quarantined: QuarantineNote): Promise<void> {
    const { files, location, maxBytes, withRoomFor = (_, write) => write() } = this.#parts;
    const writer = new SegmentWriter(spool);
    const extent = new Extent();
    const newest = spool.segments.findLast((segment) => segment.lastSeq > 0n);
    if (newest) {
      const tail = newest.tail();
      writer.resume(newest, tail);
      extent.last = newest.lastSeq;
      extent.totals = tail.last?.extension ? totalsAfter(tail.last.extension) : bySignal(() => 0);
    }

    const totals = { ...extent.totals };
    const numbered = records.map((record) => ({ ...extent.extend(record), quarantined }));
    const blocks = new BlockWriter({ codec: "lz4", alignment: 0 }).encode(numbered, totals);
    if (quarantineBytes(files, location.directory) + blocks.length > maxBytes()) {
      throw new Error(`${spool.directory} has reached file.max-quarantine (${formatSize(maxBytes())})`);
    }
    await withRoomFor(blocks.length, async () => {
      await files.makeDirectory(spool.directory);
      await writer.write(blocks, extent.last, true).finally(() => writer.close());
    });
  }
}
