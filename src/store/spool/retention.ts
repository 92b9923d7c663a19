import { monotonicMs } from "../../system/clock.ts";
import { messageOf } from "../../system/errors.ts";
import { Trouble } from "../../system/log.ts";
import { Mutex } from "../../system/waiting.ts";
import type { Head } from "../head.ts";
import { confirmedByAll, confirmedByConfigured } from "../holders.ts";
import { arrivedWithin, laterOf, type Sequence } from "../record.ts";
import type { LedgerFile } from "../state/ledger-file.ts";
import { noteDroppedContext } from "./context-history.ts";
import type { SpoolParts } from "./parts.ts";
import { draftPath, type Rewriting, writeDraft } from "./rewrite.ts";
import type { Segment } from "./segment.ts";

/** The first save after a start or an idle time comes this soon, so a daemon that keeps crashing still progresses. */
const LEAST_DELAY_MS = 200;

/** Positions are saved this often, so a crash repeats at most about this much of delivery. */
const SAVE_INTERVAL_MS = 1000;

const FREE_OF_HISTORY_BYTES = 1.5 * 1024 * 1024;

interface RetentionParts extends SpoolParts {
  head: Head;
  ledger: LedgerFile;
  /** Saves the running counts and the segment number, which otherwise only the newest segment shows. */
  saveHead(): Promise<void>;
}

/**
 * Saves the positions and the ledger, and deletes the segments that every reader has confirmed. All deleting and
 * replacing of segments goes through it.
 */
export class Retention {
  readonly #parts: RetentionParts;
  readonly #trouble: Trouble;
  readonly #mutex = new Mutex();
  #timer: NodeJS.Timeout | undefined;
  #running = false;
  #savedAt = Number.NEGATIVE_INFINITY;
  /** Every reader's saved position is at or after this sequence. */
  #through: Sequence | undefined;

  constructor(parts: RetentionParts) {
    this.#parts = parts;
    this.#trouble = new Trouble(parts.log);
  }

  start(): Promise<void> {
    const { spool } = this.#parts;
    this.#running = true;
    return this.#tidy(async () => {
      this.schedule();
      if (spool.files.stat(draftPath(spool)) !== undefined) await spool.files.remove(draftPath(spool));
    });
  }

  /** Has the state saved soon. While nothing changes there is no timer and no write. */
  schedule(): void {
    if (!this.#running || this.#timer) return;
    const { fsync, syncMs } = this.#parts.options;
    const intervalMs = Math.max(SAVE_INTERVAL_MS, fsync === "interval" ? syncMs : 0);
    const delayMs = Math.max(LEAST_DELAY_MS, this.#savedAt + intervalMs - monotonicMs());
    this.#timer = setTimeout(() => void this.saveAndTrim(), delayMs).unref();
  }

  saveAndTrim(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#savedAt = monotonicMs();
    return this.#tidy(async () => {
      const confirmed = this.#confirmed(this.#through);
      let history = confirmed.reduce((sum, segment) => sum + segment.size, 0);
      for (const segment of confirmed) {
        const isKept = history <= this.#parts.options.keepDelivered || this.#isWanted(segment);
        if (isKept && segment.size > 0 && !this.#isRoomScarce) break;
        history -= segment.size;
        await this.#deleteConfirmed(segment);
      }
    });
  }

  /** What can be freed without dropping a record that a configured reader needs. */
  get historyBytes(): number {
    const { spool, holders, space } = this.#parts;
    const through = confirmedByConfigured(holders().all);
    const isAll = through !== undefined && (spool.segments.at(-1)?.lastSeq ?? 0n) <= through;
    return (isAll ? spool.segments : this.#confirmed(through)).reduce((sum, { size }) => sum + space.onDisk(size), 0);
  }

  /** Deletes confirmed segments, kept history included, for as long as `isShort` says so. */
  async makeRoom(isShort: () => boolean): Promise<void> {
    await this.withLock(async () => this.#dropVanished());
    if (this.#confirmed(confirmedByAll(this.#parts.holders().all)).length === 0) return;
    await this.#tidy(async () => {
      for (const segment of this.#confirmed(this.#through)) if (isShort()) await this.#deleteConfirmed(segment);
    });
  }

  async stop(): Promise<void> {
    if (!this.#running) return;
    this.#running = false;
    await this.saveAndTrim();
  }

  /** Runs the job under the retention's lock, which `announceEviction`, `delete` and `rewrite` must be called under. */
  withLock<T>(job: () => Promise<T>): Promise<T> {
    return this.#mutex.run(job);
  }

  /**
   * Saves that the segment is about to lose records, so that after a crash their loss is given the right reason.
   */
  async announceEviction(segment: Segment): Promise<void> {
    const { head, ledger } = this.#parts;
    head.evictedThrough = laterOf(head.evictedThrough, segment.lastSeq);
    noteDroppedContext(this.#parts, segment);
    ledger.isUnsaved = true;
    await ledger.save().catch(() => {});
  }

  async delete(segment: Segment): Promise<void> {
    await this.#saveHeadBefore([segment]);
    if (!segment.isForeign()) await this.#parts.spool.files.remove(segment.path);
    this.#disown(segment);
  }

  /** Puts one segment in the place of one or two. Undefined if there was no room for it. */
  async rewrite(segments: [Segment] | [Segment, Segment], rewriting: Rewriting): Promise<Segment | undefined> {
    const { spool, space } = this.#parts;
    const [first, second] = segments;
    let isRenamed = false;
    try {
      await this.#saveHeadBefore(segments);
      if (!(await writeDraft(spool, space, segments, rewriting))) return undefined;
      // If `ljd prune` has deleted the segment meanwhile, renaming the draft would bring it back.
      if (spool.files.stat(first.path) === undefined) return void this.#disown(first);
      // The old file is held open, since opening it by name during the rename could give the new one.
      spool.pin(first);
      await spool.files.rename(draftPath(spool), first.path);
      isRenamed = true;
    } finally {
      // After the rename nothing may fail, or readers would read the new file by the offsets of the old.
      if (!isRenamed) await spool.files.remove(draftPath(spool));
    }
    space.subtract(first);
    const rewritten = spool.replace(first);
    space.add(rewritten);
    rewriting.replaced?.();
    if (second) {
      // Without this sync, a power cut could keep the deletion of the second segment and undo the rename.
      await spool.files.syncDirectory(spool.directory);
      await this.delete(second);
    }
    return rewritten;
  }

  /**
   * A failure is ignored: on a full file system that cannot overwrite in place, only the deletion makes room to save.
   */
  async #saveHeadBefore(going: Segment[]): Promise<void> {
    const { spool, saveHead } = this.#parts;
    if (going.at(-1) === spool.segments.at(-1)) await saveHead().catch(() => {});
  }

  /** Saves before it deletes, or after a crash the deleted records would look lost. It deletes even if saving fails. */
  #tidy(deleteSome: () => Promise<void>): Promise<void> {
    return this.withLock(async () => {
      const problems: string[] = [];
      const note = (error: unknown): number => problems.push(messageOf(error));
      this.#through = confirmedByAll(this.#parts.holders().all);
      await this.#parts.ledger.save().catch(note);
      await this.#parts.holders().save().catch(note);
      await deleteSome().catch(note);
      if (problems[0]) this.#trouble.report("upkeep", `cannot save positions or delete segments: ${problems[0]}`);
      else this.#trouble.clear("saving positions again");
    });
  }

  /** History gives way early, since sinks let records gather only while the spool has room to spare. */
  get #isRoomScarce(): boolean {
    const { space } = this.#parts;
    return space.shortage(Math.min(FREE_OF_HISTORY_BYTES, space.capacity / 4), "ingest") !== undefined;
  }

  #isWanted(segment: Segment): boolean {
    const { spool, holders } = this.#parts;
    return holders().all.some(({ wantedHistory }) => {
      if (!wantedHistory) return false;
      const { after, reachMs } = wantedHistory;
      if (segment.lastSeq > after) return true;
      // The next error arrives no earlier than the end of the last segment that lies wholly before it. A segment
      // whose first write is under way is still empty.
      let latest = spool.locate(after);
      while (latest && (latest.lastSeq > after || latest.lastSeq === 0n)) latest = spool.before(latest);
      return reachMs > 0 && arrivedWithin(reachMs, segment.lastArrival, latest?.lastArrival);
    });
  }

  #confirmed(through: Sequence | undefined): Segment[] {
    const { spool, isOpen } = this.#parts;
    if (through === undefined) return [];
    // The binary search avoids reading the end of every segment of a long history.
    const from = spool.segments.indexOf(spool.locate(through) as Segment);
    const end = spool.segments.findIndex((each, index) => isOpen(each) || (index >= from && each.lastSeq > through));
    return spool.segments.slice(0, end < 0 ? undefined : end);
  }

  /** Checks the segment again, because the search that found it assumed that the segments are in order. */
  async #deleteConfirmed(segment: Segment): Promise<void> {
    if (segment.lastSeq > (this.#through ?? 0n)) return;
    const { ledger } = this.#parts;
    if (this.#isWanted(segment) && noteDroppedContext(this.#parts, segment)) ledger.isUnsaved = true;
    // The segment may have been closed since the ledger was last saved.
    await ledger.save().catch(() => {});
    await this.delete(segment);
  }

  /** Forgets the oldest segments if `ljd prune` has deleted their files. */
  #dropVanished(): void {
    const { spool, isOpen } = this.#parts;
    for (let [oldest] = spool.segments; oldest && !isOpen(oldest); [oldest] = spool.segments) {
      if (spool.files.stat(oldest.path) !== undefined) break;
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
