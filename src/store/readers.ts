import { basename } from "node:path";
import type { Tally } from "../ledger/tally.ts";
import { type BySignal, bySignal, SIGNALS, type Signal } from "../otlp/signal.ts";
import { writeSynced } from "../system/files.ts";
import { type Log, logAbout } from "../system/log.ts";
import type { Extent } from "./head.ts";
import { DRAIN, describePending, describeReader, Position, type Progress, progressFromStart } from "./position.ts";
import { earlierOf, type Sequence } from "./record.ts";
import { SlotFile } from "./slot-file.ts";
import type { Spool } from "./spool.ts";
import { readDecimal } from "./stream-state.ts";

const SUFFIX = ".position";

/** What may name a reader. It becomes part of a file's name. */
export const READER_NAME = /^[A-Za-z0-9][\w-]{0,63}$/;

interface Saved {
  stream: string;
  signals: readonly Signal[];
  marks: BySignal<{ seq: string; items: number }>;
  tally: Tally;
  evictedThrough?: string;
  forgotten?: true;
}

interface Reader {
  file: SlotFile<Saved>;
  position: Position;
  unsaved: boolean;
  forgotten: boolean;
}

/** A position file as start-up finds it. */
export interface FoundPosition {
  name: string;
  file: SlotFile<Saved>;
  /** Undefined if the file is ruined. */
  saved: (Progress & { stream: bigint; forgotten: boolean }) | undefined;
}

export function findPositions(spool: Spool): FoundPosition[] {
  const prefix = basename(spool.sidecar(""));
  return spool.files
    .list(spool.directory)
    .filter((name) => name.startsWith(prefix) && name.endsWith(SUFFIX))
    .map((name) => name.slice(prefix.length, -SUFFIX.length))
    .filter((name) => READER_NAME.test(name) || name === DRAIN)
    .map((name) => loadPosition(spool, name));
}

export function loadPosition(spool: Spool, name: string): FoundPosition {
  const file = new SlotFile<Saved>(spool.files, spool.sidecar(name + SUFFIX));
  const saved = file.load();
  if (!saved) return { name, file, saved };
  const marks = bySignal((signal) => ({ seq: BigInt(saved.marks[signal].seq), items: saved.marks[signal].items }));
  return {
    name,
    file,
    saved: {
      ...saved,
      marks,
      evictedThrough: BigInt(saved.evictedThrough ?? 0),
      stream: BigInt(saved.stream),
      forgotten: saved.forgotten === true,
    },
  };
}

export interface Stream {
  id: bigint;
  /** The id that positions may have been saved under. It differs if start-up had to take a new one. */
  foundId: bigint | undefined;
  head: Extent;
}

/** Everyone for whom the spool holds records, each with a file beside the segments. */
export class Readers {
  readonly #spool: Spool;
  readonly #stream: Stream;
  readonly #log: Log;
  readonly #moved: () => void;
  readonly #drainedAtStart: Sequence;
  readonly #readers = new Map<string, Reader>();
  /** Those that have a file but were not added: sinks that the configuration no longer names. */
  readonly #absent = new Map<string, () => void>();

  constructor(spool: Spool, stream: Stream, found: FoundPosition[], log: Log, moved: () => void) {
    this.#spool = spool;
    this.#stream = stream;
    this.#log = log;
    this.#moved = moved;
    // The plain file has no checksum, so it counts only where there is no position: in the original's spools.
    const drain = found.find(({ name, saved }) => name === DRAIN && saved?.stream === stream.foundId)?.saved;
    this.#drainedAtStart = drain
      ? SIGNALS.map((signal) => drain.marks[signal].seq).reduce(earlierOf)
      : (readDecimal(spool, "state") ?? 0n);
    for (const each of found) {
      if (!each.saved) log.warn(`${each.file.path} is ruined; that reader starts again at the oldest record`);
      if (each.saved?.forgotten || each.name === DRAIN) continue;
      this.#enrol(each);
      this.#absent.set(each.name, () => {});
    }
  }

  get count(): number {
    return this.#readers.size;
  }

  get drainedThrough(): Sequence {
    return this.get(DRAIN)?.confirmedThrough() ?? this.#drainedAtStart;
  }

  noteEviction(through: Sequence): void {
    for (const { position } of this.#readers.values()) position.noteEviction(through);
  }

  get(name: string): Position | undefined {
    return this.#readers.get(name)?.position;
  }

  add(name: string, signals: readonly Signal[]): Position {
    this.#absent.get(name)?.();
    this.#absent.delete(name);
    const { position } = this.#readers.get(name) ?? this.#enrol(loadPosition(this.#spool, name));
    position.progress.signals = signals;
    return position;
  }

  /** Says what is held for absent readers, and from now on notices when `ljd forget` releases one. */
  watchAbsent(): void {
    for (const name of this.#absent.keys()) {
      const { position, file } = this.#readers.get(name) as Reader;
      this.#log.warn(
        `sink "${name}" is not configured; holding ${describePending(position)} and all that follow ` +
          `for it until \`ljd forget ${name}\``,
      );
      const changed = (): void => {
        if (this.#spool.files.sizeOf(file.path) === undefined || loadPosition(this.#spool, name).saved?.forgotten) {
          this.#log.info(`sink "${name}" is forgotten`);
          this.#drop(name);
        }
      };
      this.#absent.set(name, this.#spool.files.watch(file.path, changed));
    }
  }

  /** Counts what is pending as lost, and stops holding records for this reader. */
  async forget(name: string): Promise<void> {
    const reader = this.#readers.get(name) as Reader;
    reader.position.abandon("forgotten");
    reader.forgotten = true;
    await this.#save(reader);
    this.#drop(name);
  }

  /** No reader needs a record up to here. Undefined if there is no reader, and so nobody to confirm one. */
  confirmedThrough(): Sequence | undefined {
    const marks = [...this.#readers.values()].map(({ position }) => position.confirmedThrough());
    return marks.length > 0 ? marks.reduce(earlierOf) : undefined;
  }

  /** One call at a time. */
  async save(): Promise<void> {
    const drained = this.#readers.get(DRAIN)?.unsaved ? this.drainedThrough : 0n;
    for (const [name, reader] of this.#readers) {
      // `ljd forget` may have written an absent reader's file a moment ago.
      const isReleased = (): boolean =>
        this.#absent.has(name) && loadPosition(this.#spool, name).saved?.forgotten === true;
      if (reader.unsaved && !isReleased()) await this.#save(reader);
    }
    // The number only grows, so it can be written over itself, which needs no free space.
    if (drained > 0n) await writeSynced(this.#spool.files, this.#spool.sidecar("state"), Buffer.from(`${drained}\n`));
  }

  close(): void {
    for (const stopWatching of this.#absent.values()) stopWatching();
  }

  #enrol({ name, file, saved }: FoundPosition): Reader {
    const resumes = saved !== undefined && !saved.forgotten && saved.stream === this.#stream.foundId;
    const progress = resumes ? saved : progressFromStart(this.#spool.itemsBeforeOldest() ?? this.#stream.head.totals);
    const moved = (): void => {
      reader.unsaved = true;
      this.#moved();
    };
    const position = new Position(progress, this.#stream.head, logAbout(describeReader(name), this.#log), moved);
    if (name === DRAIN && !resumes) position.passThrough(this.#drainedAtStart);
    const reader = { file, position, unsaved: !resumes || saved.stream !== this.#stream.id, forgotten: false };
    this.#readers.set(name, reader);
    return reader;
  }

  #drop(name: string): void {
    this.#absent.get(name)?.();
    this.#absent.delete(name);
    this.#readers.delete(name);
    this.#moved();
  }

  async #save(reader: Reader): Promise<void> {
    const { signals, marks, tally, evictedThrough } = reader.position.progress;
    reader.unsaved = false;
    try {
      await reader.file.save({
        stream: `${this.#stream.id}`,
        signals,
        marks: bySignal((signal) => ({ seq: `${marks[signal].seq}`, items: marks[signal].items })),
        tally,
        evictedThrough: `${evictedThrough}`,
        forgotten: reader.forgotten || undefined,
      });
    } catch (error) {
      reader.unsaved = true;
      throw error;
    }
  }
}
