import { messageOf } from "../system/errors.ts";
import { type Log, Tallied, Trouble } from "../system/log.ts";
import { formatSize } from "../system/text.ts";
import { Turns } from "../system/waiting.ts";
import type { Readers } from "./readers.ts";
import type { Sequence } from "./record.ts";
import type { Segment } from "./segment.ts";
import type { Space } from "./space.ts";
import type { Spool } from "./spool.ts";

/** A crash repeats at most about this much of delivery. */
const SAVE_DELAY_MS = 1000;

export interface RetentionParts {
  spool: Spool;
  readers: Readers;
  space: Space;
  keepDelivered: number;
  log: Log;
  isOpen(segment: Segment): boolean;
  /** Saves what only the newest segment shows. */
  checkpoint(): Promise<void>;
}

/** Saves the readers' positions, and then deletes the segments that all of them have passed. */
export class Retention {
  readonly #parts: RetentionParts;
  readonly #trouble: Trouble;
  readonly #evictions: Tallied;
  readonly #turns = new Turns();
  #timer: NodeJS.Timeout | undefined;
  #running = false;
  /** What the saved positions have all passed. */
  #through: Sequence | undefined;

  constructor(parts: RetentionParts) {
    this.#parts = parts;
    this.#trouble = new Trouble(parts.log);
    this.#evictions = new Tallied(parts.log, (bytes) => `the spool is full; dropped its oldest ${formatSize(bytes)}`);
  }

  start(): Promise<void> {
    this.#running = true;
    return this.#tidy(async () => this.schedule());
  }

  /** Something has changed. With nothing changing there is no timer, and no write. */
  schedule(): void {
    if (this.#running) this.#timer ??= setTimeout(() => void this.#trimHistory(), SAVE_DELAY_MS).unref();
  }

  /** Deletes confirmed segments, kept history included, for as long as `isShort` says so. */
  makeRoom(isShort: () => boolean): Promise<void> {
    return this.#tidy(async () => {
      this.#dropVanished();
      for (const segment of this.#confirmed()) if (isShort()) await this.#deleteConfirmed(segment);
    });
  }

  /** Deletes the oldest segments, confirmed or not. `closeOpen` is called if it comes to the one being written. */
  evict(isShort: () => boolean, closeOpen: () => void): Promise<void> {
    const { spool, readers, isOpen } = this.#parts;
    return this.#turns.run(async () => {
      for (let [oldest] = spool.segments; oldest && isShort(); [oldest] = spool.segments) {
        if (isOpen(oldest)) closeOpen();
        readers.noteEviction(oldest.lastSeq);
        this.#evictions.add(oldest.size);
        await this.#delete(oldest);
      }
    });
  }

  async stop(): Promise<void> {
    if (!this.#running) return;
    this.#running = false;
    await this.#trimHistory();
  }

  #trimHistory(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return this.#tidy(async () => {
      const confirmed = this.#confirmed();
      let history = confirmed.reduce((sum, segment) => sum + segment.size, 0);
      for (const segment of confirmed) {
        if (history <= this.#parts.keepDelivered && segment.size > 0) break;
        history -= segment.size;
        await this.#deleteConfirmed(segment);
      }
    });
  }

  /** The saving comes first, or after a crash the deleted records would look lost. A failure to save stops nothing. */
  #tidy(deleteSome: () => Promise<void>): Promise<void> {
    return this.#turns.run(async () => {
      const problems: string[] = [];
      const note = (error: unknown): number => problems.push(messageOf(error));
      this.#through = this.#parts.readers.confirmedThrough();
      await this.#parts.readers.save().catch(note);
      await deleteSome().catch(note);
      if (problems[0]) this.#trouble.report("upkeep", `cannot save positions or delete segments: ${problems[0]}`);
      else this.#trouble.clear("saving positions again");
    });
  }

  #confirmed(): Segment[] {
    const { spool, isOpen } = this.#parts;
    const through = this.#through;
    if (through === undefined) return [];
    // The search spares us reading the end of every segment of a long history.
    const from = spool.segments.indexOf(spool.locate(through) as Segment);
    const end = spool.segments.findIndex((each, index) => isOpen(each) || (index >= from && each.lastSeq > through));
    return spool.segments.slice(0, end < 0 ? undefined : end);
  }

  /** The search that found it trusts the segments to be in order. A deletion must not. */
  async #deleteConfirmed(segment: Segment): Promise<void> {
    if (segment.lastSeq <= (this.#through ?? 0n)) await this.#delete(segment);
  }

  async #delete(segment: Segment): Promise<void> {
    const { spool, checkpoint } = this.#parts;
    // On a file system that cannot overwrite in place, only this deletion makes room for the checkpoint.
    if (segment === spool.segments.at(-1)) await checkpoint().catch(() => {});
    if (!segment.isForeign()) await spool.files.remove(segment.path);
    this.#disown(segment);
  }

  /** `ljd prune` deletes the oldest segments behind our back. */
  #dropVanished(): void {
    const { spool, isOpen } = this.#parts;
    for (let [oldest] = spool.segments; oldest && !isOpen(oldest); [oldest] = spool.segments) {
      if (spool.files.sizeOf(oldest.path) !== undefined) break;
      this.#disown(oldest);
    }
    // A deleted file keeps its space for as long as it is open.
    spool.close();
  }

  #disown(segment: Segment): void {
    this.#parts.space.subtract(segment);
    this.#parts.spool.disown(segment);
  }
}
