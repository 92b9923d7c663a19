import type { Saver } from "../ledger/account.ts";
import type { Sequence } from "../store/record.ts";
import { renameQuarantine } from "../store/spool/quarantine.ts";
import type { Recovered } from "../store/spool/recovery.ts";
import type { Spool } from "../store/spool/spool.ts";
import { type PositionFile, positionFileOf } from "../store/state/position-file.ts";
import type { SlotFile } from "../store/state/slot-file.ts";
import { readDecimal } from "../store/state/stream-state.ts";
import type { RecordStream } from "../store/store.ts";
import { messageOf } from "../system/errors.ts";
import { writeSynced } from "../system/files.ts";
import type { Log } from "../system/log.ts";
import { DRAIN, type Reader } from "./reader.ts";
import { type ReaderState, stateAtStart } from "./reader-state.ts";
import { fromSaved, type SavedReader, toSaved } from "./saved-reader.ts";

interface Entry {
  file: SlotFile<SavedReader>;
  isUnsaved: boolean;
  /** The name that its files still have on disk. */
  formerName?: string;
  stopWatching?: () => void;
}

/** Keeps each reader of a spool in a file beside the segments. */
export class ReaderFiles {
  /** The readers that start-up found, whether or not they are still configured. */
  readonly found = new Map<string, ReaderState>();
  /** How far the spool was drained according to `bar.state`, which is all that the original ljd saves. */
  readonly drainedThrough: Sequence;
  readonly #spool: Spool;
  readonly #streamId: bigint;
  readonly #saver: Saver;
  readonly #entries = new Map<string, Entry>();
  readonly #toRemove = new Set<string>();

  /** `saver` must lead to a call of `save`. */
  constructor({ spool, stream, positions }: Recovered, records: RecordStream, saver: Saver, log: Log) {
    this.#spool = spool;
    this.#streamId = stream.id;
    this.#saver = saver;
    this.drainedThrough = readDecimal(spool, "state") ?? 0n;
    for (const { name, file, saved } of positions as PositionFile<SavedReader>[]) {
      if (!saved)
        log.warn(
          `${file.path} is ruined; that reader starts again at the oldest record, with its counts and its quota at zero`,
        );
      if (saved?.forgotten) continue;
      // Start-up may have had to take a new stream id, so the position is checked against the one that it found.
      const resumes = saved !== undefined && BigInt(saved.stream) === stream.foundId;
      const seq = name === DRAIN ? this.drainedThrough : 0n;
      this.found.set(name, resumes ? fromSaved(saved) : stateAtStart(records.itemsThrough(0n), seq));
      this.#entries.set(name, { file, isUnsaved: !resumes || stream.id !== stream.foundId });
    }
  }

  /** The files themselves are renamed at the next save. */
  rename(from: string, to: string): void {
    this.#entryOf(to).formerName = this.#entries.get(from)?.formerName ?? from;
  }

  saverOf(name: string): Saver {
    const entry = this.#entryOf(name);
    const changed = (): void => {
      entry.isUnsaved = true;
      this.#saver.changed();
    };
    return { changed, save: this.#saver.save };
  }

  async save(readers: readonly Reader[]): Promise<void> {
    const toRemove = [...this.#toRemove];
    for (const reader of readers) {
      const entry = this.#entries.get(reader.name);
      // `ljd forget` may have written a removed reader's file a moment ago.
      if (!entry?.isUnsaved || (!reader.isConfigured && this.#isForgotten(reader.name))) continue;
      entry.isUnsaved = false;
      await this.#write(reader, entry).catch((error) => {
        entry.isUnsaved = true;
        throw error;
      });
    }
    for (const name of toRemove) {
      if (!this.#entries.has(name)) await this.#spool.files.remove(positionFileOf(this.#spool, name).path);
      this.#toRemove.delete(name);
    }
    if (toRemove.length > 0) await this.#spool.files.syncDirectory(this.#spool.directory);
  }

  /** The file stays until the other readers are saved, since one of them may have taken over its position. */
  removeAfterSave(name: string): void {
    this.#toRemove.add(name);
  }

  /** Only this reader's own file is written, so it is safe beside a running daemon. */
  async markForgotten({ name, state }: Reader): Promise<void> {
    await this.#entries.get(name)?.file.save({ ...toSaved(state, this.#streamId), forgotten: true });
  }

  /** Calls back when `ljd forget` has marked the reader's file, or someone has deleted it. */
  watch(name: string, forgotten: () => void, log: Log): void {
    const { files } = this.#spool;
    const entry = this.#entryOf(name);
    const warn = (error: unknown): void => log.warn(`cannot watch ${entry.file.path}: ${messageOf(error)}`);
    const changed = (): void => {
      try {
        if (!files.stat(entry.file.path) || this.#isForgotten(name)) forgotten();
      } catch (error) {
        warn(error);
      }
    };
    try {
      if (files.stat(entry.file.path)) entry.stopWatching ??= files.watch(entry.file.path, changed);
    } catch (error) {
      warn(error);
    }
  }

  unwatch(name: string): void {
    const entry = this.#entries.get(name);
    entry?.stopWatching?.();
    if (entry) entry.stopWatching = undefined;
  }

  release(name: string): void {
    this.unwatch(name);
    this.#entries.delete(name);
    this.#saver.changed();
  }

  /** Returns whether someone else has deleted or replaced the file, which the next save then writes anew. */
  check(name: string): boolean {
    const entry = this.#entries.get(name);
    if (!entry?.file.noticeTampering()) return false;
    entry.isUnsaved = true;
    return true;
  }

  #isForgotten(name: string): boolean {
    return positionFileOf<SavedReader>(this.#spool, name).load()?.forgotten === true;
  }

  #entryOf(name: string): Entry {
    const entry = this.#entries.get(name) ?? { file: positionFileOf<SavedReader>(this.#spool, name), isUnsaved: true };
    this.#entries.set(name, entry);
    return entry;
  }

  async #write(reader: Reader, entry: Entry): Promise<void> {
    const spool = this.#spool;
    if (entry.formerName !== undefined) {
      // Renaming is atomic, so after a crash the position is found under one name, never under both.
      const former = positionFileOf(spool, entry.formerName).path;
      await renameQuarantine(spool.files, spool, entry.formerName, reader.name);
      if (spool.files.stat(former)) await spool.files.rename(former, entry.file.path);
      entry.file.load();
      entry.formerName = undefined;
    }
    const drained = reader.isDrain ? reader.confirmedThrough() : 0n;
    await entry.file.save(toSaved(reader.state, this.#streamId));
    // The original ljd reads this copy. The number only grows, so writing it over itself needs no free space.
    if (drained > 0n) await writeSynced(spool.files, spool.sidecar("state"), Buffer.from(`${drained}\n`));
  }
}
