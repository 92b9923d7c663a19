// A log is a path that the globs match. Rotation cuts it into generations: the live file, and the older files that it has
// been renamed, copied or compressed into. The tailer takes turns between two jobs:
//
// - A look brings the catalog of generations into line with the disk. It goes on while the store is full, so that each
//   generation is known by its content before a rotation can take it away.
// - A read takes one slice from the oldest generation of the next log that has something new.
import type { InputContext } from "../../ingest/input.ts";
import { monotonicMs } from "../../system/clock.ts";
import { codeOf } from "../../system/errors.ts";
import { AutoResetEvent, nextTurn } from "../../system/waiting.ts";
import type { Reading } from "../text/run.ts";
import type { Candidate } from "./candidate.ts";
import { Catalog } from "./catalog.ts";
import { TailState } from "./checkpoint.ts";
import { Fifos } from "./fifo.ts";
import { CAUSES } from "./gaps.ts";
import type { Generation } from "./generation.ts";
import { GlobWatch } from "./globs.ts";
import { LINGER_MS, reviewLingering } from "./lingering.ts";
import { type Survey, Surveyor } from "./survey.ts";
import { Trickles } from "./trickles.ts";
import { Troubles } from "./troubles.ts";

/** Changes are taken in no more often than this, so that a busy file is read in few pieces. */
const GATHER_MS = 25;

/** A look costs time in proportion to the number of files, so with thousands the looks are spaced further apart. */
const LOOK_SPACING_MS_PER_FILE = 0.1;

/** A wait for room that lasts this long means that the store is full. */
const STALL_MS = 1000;

/** At a stop, this many slices are read of each file that was waiting for its timer. */
const SLICES_AT_STOP = 16;

/**
 * When to look for what the kernel does not announce: `soon` if a decision is pending, `blind` if some file cannot be
 * watched, and `seldom` for errors that may have passed.
 */
const LOOK_AGAIN_MS = { soon: 500, blind: 1000, seldom: 5000 };

export interface TailerOptions {
  patterns: string[];
  exclude: string[];
  firstOffset(candidate: Candidate): number;
  pollMs: number | undefined;
}

export class Tailer {
  readonly #options: TailerOptions;
  readonly #stop: AbortSignal;
  readonly #health: InputContext["intake"]["account"]["health"];
  readonly #globs: GlobWatch;
  readonly #catalog: Catalog;
  readonly #fifos: Fifos;
  readonly #troubles: Troubles;
  readonly #writer: Reading["writer"];
  readonly #trickles = new Trickles((generations) => {
    for (const generation of generations) this.#noteChange(generation);
    this.#isBatchDue = true;
  });
  readonly #hasWork = new AutoResetEvent();
  readonly #background = new Set<Promise<void>>();
  readonly #readErrors = new Map<Generation, unknown>();
  /** The generations that the kernel has announced a change to. */
  #changed = new Set<Generation>();
  /** A round gives each log one read, so that a busy log cannot starve the others. These await the next round. */
  #nextRound = new Set<string>();
  /** The logs that are left of the round that is under way, last first. */
  #round: string[] = [];
  #gathering: NodeJS.Timeout | undefined;
  #gatheredAt = Number.NEGATIVE_INFINITY;
  #nextLook: { timer: NodeJS.Timeout; at: number } | undefined;
  #isLookDue = true;
  /** Files have been made, moved or deleted, and no look has dealt with that yet. */
  #isCatalogStale = true;
  #lookSpacingMs = GATHER_MS;
  #waitsForRoomSince: number | undefined;
  /** The lines of this round have waited in their files, so they are stored as soon as it ends. */
  #isBatchDue = false;
  /** The compressed generation that was read last. */
  #unpacking: Generation | undefined;

  constructor(options: TailerOptions, reading: Reading, context: InputContext) {
    const { patterns, exclude, firstOffset } = options;
    const { account } = context.intake;
    this.#options = options;
    this.#stop = reading.stop;
    this.#writer = reading.writer;
    this.#health = account.health;
    this.#globs = new GlobWatch(() => this.#lookSoon());
    this.#fifos = new Fifos(reading.reader.options, context, () => this.#lookIn(LOOK_AGAIN_MS.seldom));
    this.#catalog = new Catalog({
      patterns,
      firstOffset,
      account,
      surveyor: new Surveyor(patterns, exclude, this.#globs),
      state: new TailState(reading.checkpoints()),
      reader: reading.reader,
      stop: reading.stop,
      changed: (generation) => this.#noteChange(generation),
      observeOpenFiles: () => this.#observeOpenFiles(),
      truncated: () => this.#trickles.forbid(),
      background: (work) => this.#runInBackground(work),
    });
    this.#troubles = new Troubles(patterns, account.health);
  }

  /** How many files it follows, including those that have had to give up their descriptors. */
  get openFiles(): number {
    const isFollowed = ({ file, isOpen }: Generation): boolean => isOpen || file?.matchedAs !== undefined;
    return this.#catalog.generations.filter(isFollowed).length + this.#fifos.size;
  }

  async run(): Promise<void> {
    const removeCheck = this.#health.addBacklogCheck(() => this.#isBehind);
    const afterSuspension = (): void => this.#assumeUnseenGrowth();
    process.setMaxListeners(0).on("SIGCONT", afterSuspension);
    try {
      while (!this.#stop.aborted) {
        if (this.#isLookDue) await this.#look().catch((error) => this.#noteFailedLook(error));
        else if (this.#changed.size > 0 && !this.#gathering) this.#takeChanges();
        else if (this.#hasTurns && this.#waitsForRoomSince === undefined) await this.#readSome();
        else await this.#hasWork.take(this.#stop);
      }
    } finally {
      process.off("SIGCONT", afterSuspension);
      removeCheck();
      await this.#readTrickles();
      clearTimeout(this.#nextLook?.timer);
      clearTimeout(this.#gathering);
      this.#globs.close();
      for (const generation of this.#catalog.generations) generation.stop();
      await Promise.all([...this.#background, this.#fifos.close()]);
      this.#troubles.clear();
    }
  }

  /** A log in RAM may not survive until the next start. What cannot be read now is left for that start to judge. */
  async #readTrickles(): Promise<void> {
    for (const generation of this.#trickles.release()) {
      generation.isDue = generation.isOpen;
      for (let slices = 0; slices < SLICES_AT_STOP && generation.isDue && !this.#writer.isFull; slices++)
        await generation.read().catch(() => {});
    }
  }

  get #isBehind(): boolean {
    const { isUndecided, generations } = this.#catalog;
    return this.#isCatalogStale || isUndecided || generations.some(({ isBehind }) => isBehind);
  }

  get #hasTurns(): boolean {
    return this.#round.length > 0 || this.#nextRound.size > 0;
  }

  get #isStalled(): boolean {
    return monotonicMs() - (this.#waitsForRoomSince ?? Number.POSITIVE_INFINITY) >= STALL_MS;
  }

  /** While the process was stopped, a file could be written to and truncated with no trace. */
  #assumeUnseenGrowth(): void {
    for (const generation of this.#catalog.generations) generation.mayHaveGrown = true;
    this.#isLookDue = true;
    this.#hasWork.raise();
  }

  #runInBackground(work: Promise<void>): void {
    const tracked = work.finally(() => this.#background.delete(tracked));
    this.#background.add(tracked);
  }

  #noteChange(generation: Generation): void {
    const isFirst = this.#changed.size === 0;
    this.#changed.add(generation);
    if (!isFirst) return;
    const delayMs = this.#gatheredAt + GATHER_MS - monotonicMs();
    if (delayMs <= 0) return this.#hasWork.raise();
    this.#gathering = setTimeout(() => {
      this.#gathering = undefined;
      this.#hasWork.raise();
    }, delayMs);
  }

  #takeChanges(): void {
    this.#gatheredAt = monotonicMs();
    const changed = this.#changed;
    this.#changed = new Set();
    for (const next of changed) {
      if (next.isGone) continue;
      if (this.#waitsForRoomSince !== undefined && !this.#observe(next)) this.#lookSoon();
      next.isDue = true;
      this.#nextRound.add(next.checkpoint.path);
    }
  }

  #observeOpenFiles(): void {
    for (const each of this.#catalog.generations) {
      // A file that is truncated while reading is paused may have taken lines with it.
      each.mayHaveGrown ||= this.#isStalled;
      if (each.isOpen) this.#observe(each);
    }
  }

  /** False if the file is displaced. */
  #observe(generation: Generation): boolean {
    try {
      return generation.observe();
    } catch (error) {
      this.#noteReadError(generation, error);
      return true;
    }
  }

  #takeTurn(): string {
    if (this.#round.length === 0) [this.#round, this.#nextRound] = [[...this.#nextRound].reverse(), new Set()];
    return this.#round.pop() as string;
  }

  async #readSome(): Promise<void> {
    const log = this.#takeTurn();
    const generations = this.#catalog.logs.get(log) ?? [];
    let next = generations.find(({ isDue, isOpen, file }) => isDue && (isOpen || file));
    if (!next) return;
    // A decompressor can take megabytes, so one file is finished before another is begun.
    if (next.needsUnpacking && this.#unpacking?.isUnpacking) next = this.#unpacking;
    if (next.needsUnpacking) this.#unpacking = next;
    const hadOtherEncoding = next.hasOtherEncoding;
    try {
      const result = await next.read();
      if (this.#readErrors.delete(next)) this.#lookSoon();
      // The log's turn comes again after the look, so that its lines stay in order.
      if (result === "displaced") return this.#lookSoon();
      if (result === "unreadable") this.#catalog.skipUnreadable(next);
      else if (result.written) this.#waitForRoom(result.written);
      if (result !== "unreadable" && result.written && !next.isDue) this.#trickles.noteGrowth(next);
    } catch (error) {
      this.#noteReadError(next, error);
    }
    if (next.hasOtherEncoding !== hadOtherEncoding) this.#lookSoon();
    if (next.endsInZeros) this.#lookIn(LOOK_AGAIN_MS.seldom);
    if (generations.some(({ isDue }) => isDue)) this.#nextRound.add(log);
    if (this.#hasTurns) return nextTurn();
    if (this.#isBatchDue) void this.#writer.flush();
    this.#isBatchDue = false;
  }

  #waitForRoom(written: Promise<void>): void {
    this.#waitsForRoomSince = monotonicMs();
    void written.then(() => {
      this.#waitsForRoomSince = undefined;
      this.#hasWork.raise();
    });
  }

  #noteReadError(generation: Generation, error: unknown): void {
    if (!this.#readErrors.has(generation)) this.#lookSoon();
    this.#readErrors.set(generation, error);
  }

  #lookSoon(): void {
    this.#isCatalogStale = true;
    // A rotation may be beginning.
    this.#trickles.release();
    this.#lookIn(this.#lookSpacingMs);
  }

  #lookIn(delayMs: number): void {
    const at = monotonicMs() + delayMs;
    if (this.#stop.aborted || (this.#nextLook && this.#nextLook.at <= at)) return;
    clearTimeout(this.#nextLook?.timer);
    const wake = (): void => {
      [this.#nextLook, this.#isLookDue] = [undefined, true];
      this.#hasWork.raise();
    };
    this.#nextLook = { timer: setTimeout(wake, delayMs), at };
  }

  async #look(): Promise<void> {
    clearTimeout(this.#nextLook?.timer);
    [this.#nextLook, this.#isLookDue] = [undefined, false];
    this.#trickles.release();
    const survey = await this.#catalog.update();
    if (this.#stop.aborted) return;
    this.#fifos.follow(survey.fifos);
    const present = [...this.#catalog.logs.values()].flat();
    const { toClose, holdsTooMuch } = reviewLingering(present, this.#isStalled);
    for (const each of toClose) {
      if (each.file) each.rest();
      else this.#catalog.giveUp(each, CAUSES.released);
    }
    for (const each of present) if (!each.isGone) this.#resume(each);
    for (const each of this.#readErrors.keys()) if (each.isGone) this.#readErrors.delete(each);
    this.#troubles.show(this.#errorsByPath(), survey.emptyPatterns, present);
    this.#lookSpacingMs = Math.max(GATHER_MS, survey.files.size * LOOK_SPACING_MS_PER_FILE);
    this.#isCatalogStale = this.#isLookDue || this.#nextLook !== undefined;
    this.#planNextLook(survey, present, holdsTooMuch);
  }

  /** A disk error, or a lack of descriptors, in the middle of a look. */
  #noteFailedLook(error: unknown): void {
    if (codeOf(error) === undefined) throw error;
    this.#troubles.showFailedLook(error);
    this.#lookIn(LOOK_AGAIN_MS.seldom);
  }

  /** After a look, opens the file if it needs watching, and gives it a turn if it may have something to read. */
  #resume(generation: Generation): void {
    try {
      generation.attend();
    } catch (error) {
      this.#noteReadError(generation, error);
    }
    const { unreadBytes, endsInZeros } = generation;
    generation.isDue ||= unreadBytes > 0 || endsInZeros || this.#readErrors.has(generation);
    if (generation.isDue) this.#nextRound.add(generation.checkpoint.path);
  }

  #errorsByPath(): Map<string, unknown> {
    const errors = new Map([...this.#catalog.unreadable, ...this.#fifos.errors]);
    for (const [{ checkpoint }, error] of this.#readErrors) errors.set(checkpoint.path, error);
    return errors;
  }

  #planNextLook({ emptyPatterns }: Survey, present: Generation[], holdsTooMuch: boolean): void {
    const isBlind = this.#globs.isBlind || present.some(({ isUnwatched }) => isUnwatched);
    const pollMs =
      this.#options.pollMs ?? (isBlind ? Math.max(LOOK_AGAIN_MS.blind, 5 * this.#lookSpacingMs) : undefined);
    const hasErrors = this.#errorsByPath().size > 0;
    if (pollMs !== undefined) this.#lookIn(pollMs);
    if (holdsTooMuch || this.#catalog.isUndecided) this.#lookIn(Math.max(LOOK_AGAIN_MS.soon, this.#lookSpacingMs));
    if (present.some(({ isOpen, file }) => isOpen && !file?.isLive)) this.#lookIn(LINGER_MS.usual / 2);
    // Nothing announces a mount, or a change of permissions.
    if (hasErrors || emptyPatterns.length === this.#options.patterns.length) this.#lookIn(LOOK_AGAIN_MS.seldom);
  }
}
