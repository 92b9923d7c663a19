import { dirname } from "node:path";
import type { InputAccount } from "../../ingest/input-account.ts";
import { unitBytesOf } from "../../protocols/lines.ts";
import { monotonicMs } from "../../system/clock.ts";
import { groupBy, removeFrom } from "../../system/lists.ts";
import { nextTurn, sleep } from "../../system/waiting.ts";
import type { Candidate } from "./candidate.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { UnsettledCopies } from "./copies.ts";
import { statOf } from "./disk.ts";
import { CAUSES } from "./gaps.ts";
import { Generation, type GenerationParts } from "./generation.ts";
import { globMatcher } from "./globs.ts";
import { Plan, type Role } from "./plan.ts";
import { isOutdated } from "./recheck.ts";
import type { Survey, Surveyor } from "./survey.ts";

/** A file that is gone may turn up again, so some checkpoints are kept: this many, or as many as there have been files. */
const LEAST_GONE_KEPT = 64;

/** After a start, a file whose disk is not mounted yet is not given up for this long. */
const MOUNT_WAIT_MS = 60_000;

/** A hole in the numbers of a log's rotations is a gap only if no rotation has filled it after this long. */
const HOLE_WAIT = { ms: 2000, everyMs: 50 };

/**
 * An outdated plan is made again, but files that never hold still must be read too. After this many plans and this much
 * time, the latest is carried out as it is, which may count a needless gap.
 */
const PATIENCE = { plans: 4, ms: 5000 };

export interface CatalogParts extends GenerationParts {
  patterns: string[];
  surveyor: Surveyor;
  account: InputAccount;
  /** Where to start in a file that is there when a glob is first used. */
  firstOffset(candidate: Candidate): number;
  /** Notes how far each open file reaches, and lets go of those that were truncated. */
  observeOpenFiles(): void;
  stop: AbortSignal;
}

/** Every generation of every log. It keeps them in line with the disk, and counts a gap for what has left it unread. */
export class Catalog {
  /** By log, in the order of reading. It leaves out those that are gone. */
  logs = new Map<string, Generation[]>();
  /** As of the last update: the errors by path, and whether it found something that only a later one can decide. */
  unreadable = new Map<string, unknown>();
  isUndecided = false;
  readonly #parts: CatalogParts;
  readonly #all: Set<Generation>;
  /** Oldest first. */
  readonly #gone: Generation[];
  readonly #copies = new UnsettledCopies();
  readonly #startedAt = monotonicMs();
  #mostFiles = LEAST_GONE_KEPT;
  #isFirstUpdate = true;
  /** Every plan since this time has been outdated. */
  #outdatedSince: number | undefined;

  constructor(parts: CatalogParts) {
    const { state, surveyor } = parts;
    const loaded = state.load().map(([key, checkpoint]) => new Generation(key, checkpoint, parts));
    for (const each of loaded) if (!each.isGone && !surveyor.isTailed(each.checkpoint.path)) each.retire(true);
    this.#parts = parts;
    this.#all = new Set(loaded);
    this.#gone = loaded.filter(({ isGone }) => isGone);
  }

  get generations(): Generation[] {
    return [...this.#all];
  }

  /** Gives the survey that it went by. */
  async update(): Promise<Survey> {
    const { state, stop } = this.#parts;
    const wasTailed = this.#isFirstUpdate ? globMatcher(state.earlierPatterns) : () => true;
    const knowsEveryRotation = state.knowsEveryRotation || !this.#isFirstUpdate;
    for (let plans = 1; ; plans++) {
      this.#parts.observeOpenFiles();
      const [survey, { generations }] = [this.#survey(), this];
      const plan = await Plan.of({ survey, generations, copies: this.#copies, wasTailed, knowsEveryRotation, stop });
      const isSound = await this.#isSound(plan);
      // A stop cuts short the unpacking that the plan rests on.
      if (stop.aborted) return survey;
      const outdatedSince = this.#outdatedSince ?? monotonicMs();
      this.#outdatedSince = isSound ? undefined : outdatedSince;
      if (isSound || (plans >= PATIENCE.plans && monotonicMs() - outdatedSince >= PATIENCE.ms)) {
        this.#carryOut(plan, wasTailed);
        return survey;
      }
      await nextTurn();
    }
  }

  /** The generation cannot be read any further. Returns whether that is a gap. */
  giveUp(generation: Generation, cause: string, mayHaveGrown = false): boolean {
    const isGap = generation.unreadBytes > 0 || mayHaveGrown;
    if (isGap) this.#countGap(generation.checkpoint, cause, generation.unreadBytes);
    generation.retire(isGap);
    this.#gone.push(generation);
    return isGap;
  }

  skipUnreadable(generation: Generation): void {
    this.#countGap(generation.checkpoint, CAUSES.unreadable, generation.unreadBytes);
    generation.skipRest();
  }

  /** Whether the plan describes the disk as it is, and not a rotation that is half done. */
  async #isSound(plan: Plan): Promise<boolean> {
    const { stop } = this.#parts;
    const until = monotonicMs() + (plan.hasHole ? HOLE_WAIT.ms : 0);
    while (!isOutdated(plan, () => this.#survey())) {
      if (stop.aborted || monotonicMs() >= until) return true;
      await sleep(HOLE_WAIT.everyMs, stop);
    }
    return false;
  }

  #survey(): Survey {
    const known = this.generations.filter(({ isGone }) => !isGone);
    return this.#parts.surveyor.survey(
      known.map(({ checkpoint: { path, inode, location }, openFile, file }) => {
        // The kernel knows where an open file has been moved to, however far that is.
        const hasMoved = openFile?.inode === inode && !openFile.isDeleted && statOf(location)?.ino !== numberOf(inode);
        return { path, inode, location: (hasMoved && file && openFile.location) || location };
      }),
    );
  }

  #carryOut(plan: Plan, wasTailed: (path: string) => boolean): void {
    const { missing, survey } = plan;
    this.unreadable = new Map(survey.unreadable);
    for (const [{ matchedAs, location }, error] of plan.unreadable) this.unreadable.set(matchedAs ?? location, error);
    for (const each of plan.superseded) this.#forget(each);
    for (const [generation, file] of plan.located) {
      const candidate = plan.recognized.get(generation);
      if (candidate) this.#continueIn(generation, candidate);
      else generation.moveTo(file);
    }
    const extended = new Set(
      plan.added.flatMap(([{ file }, role]) => (role === "rotation" ? [file.rotation?.log] : [])),
    );
    const awaited = this.#settleMissing(missing, plan, extended);
    for (const path of plan.brokenLogs) this.#parts.account.gap({ source: path, cause: CAUSES.missing });
    if (this.#isFirstUpdate && this.#parts.state.isRuined) {
      const skipped = plan.added.flatMap(([{ file }, role]) => (role === "skipped" ? (file.rotation?.log ?? []) : []));
      for (const path of new Set(skipped)) this.#parts.account.gap({ source: path, cause: CAUSES.forgotten });
    }
    for (const [candidate, role] of plan.added) this.#add(candidate, role, wasTailed);
    for (const [generation, { matchedAs }] of plan.located) {
      if (matchedAs !== generation.checkpoint.path || !extended.has(matchedAs)) continue;
      // The live file comes after the rotations that were found just now.
      generation.checkpoint.order = this.#parts.state.nextNumber();
      generation.save();
    }

    const present = this.generations.filter(({ isGone }) => !isGone);
    this.#mostFiles = Math.max(this.#mostFiles, present.length + missing.length);
    for (const each of this.#gone.splice(0, this.#gone.length - this.#mostFiles)) this.#forget(each);
    present.sort((a, b) => a.checkpoint.order - b.checkpoint.order);
    this.logs = groupBy(present, ({ checkpoint }) => checkpoint.path);
    this.isUndecided = awaited > 0 || this.#copies.areWaiting;
    if (this.#isFirstUpdate) this.#parts.state.savePatterns(this.#parts.patterns);
    this.#isFirstUpdate = false;
  }

  #continueIn(generation: Generation, { file, compression, fingerprint, content }: Candidate): void {
    const { checkpoint } = generation;
    const reach = compression ? content?.fingerprint : fingerprint;
    const isSameFile = !compression && file.inode === checkpoint.inode;
    const isCopy = !isSameFile && !checkpoint.packed;
    // An open file may have grown since it was compressed, and is read in place of a copy that is no longer.
    if (isCopy && reach && reach.offset > checkpoint.fingerprint.offset) generation.release();
    const cutOff = isCopy && reach && !generation.isOpen ? checkpoint.fingerprint.offset - reach.offset : 0;
    const lostBytes = Math.min(cutOff, generation.unreadBytes);
    if (lostBytes > 0) this.#countGap(checkpoint, CAUSES.gone, lostBytes);
    else if (content?.isDamaged) this.#countGap(checkpoint, CAUSES.unreadable);
    if (generation.isGone) removeFrom(this.#gone, generation);
    const isStale = isSameFile && fingerprint.offset < checkpoint.fingerprint.offset;
    generation.moveTo(file, isStale ? checkpoint.fingerprint : reach, compression && fingerprint);
  }

  /** Gives up those that will not be found. Returns how many may yet be. */
  #settleMissing(missing: Generation[], plan: Plan, extended: Set<string | undefined>): number {
    const hidden = new Set([...plan.unreadable.keys()].flatMap(({ inode, rotation }) => [inode, rotation?.log]));
    let awaited = 0;
    for (const generation of missing) {
      const { path, inode, location, fingerprint, isRotated, isSkipped } = generation.checkpoint;
      generation.file = undefined;
      if (generation.isOpen && !isRotated && statOf(path)) generation.markRotated();
      if (generation.isOpen || hidden.has(inode) || hidden.has(path) || this.#isBehindAnError(location)) continue;
      if (generation.mayHaveGrown && this.#awaitsMount(generation.checkpoint)) {
        awaited++;
        continue;
      }
      // An empty file cannot be recognized, but it is one of the rotations that were found.
      const isFoundAnyway = fingerprint.offset === 0 && extended.has(path);
      // Release 0.1.0 kept the checkpoints of deleted files, and did not mark them.
      const wasLeftOver = this.#isFirstUpdate && !this.#parts.state.knowsEveryRotation && !statOf(path);
      const mayHaveGrown = generation.mayHaveGrown && !(isRotated || isSkipped || isFoundAnyway || wasLeftOver);
      if (this.giveUp(generation, CAUSES.gone, mayHaveGrown)) plan.brokenLogs.delete(path);
    }
    return awaited;
  }

  #isBehindAnError(path: string): boolean {
    return this.unreadable.has(path) || (path !== "/" && this.#isBehindAnError(dirname(path)));
  }

  #awaitsMount({ path, location, inode }: Checkpoint): boolean {
    if (monotonicMs() - this.#startedAt > MOUNT_WAIT_MS || statOf(path)) return false;
    let directory = dirname(location);
    while (!statOf(directory)) directory = dirname(directory);
    return !inode.startsWith(`${statOf(directory)?.dev}:`);
  }

  #add(candidate: Candidate, role: Role, wasTailed: (path: string) => boolean): void {
    const { state, reader, firstOffset } = this.#parts;
    const { file, compression, content } = candidate;
    const { location, inode, modifiedMs, bornMs } = file;
    const path = (role === "log" ? file.matchedAs : file.rotation?.log) as string;
    const isUnreadable = role === "rotation" && compression !== undefined && (content?.isDamaged ?? true);
    if (isUnreadable) this.#parts.account.gap({ source: location, cause: CAUSES.unreadable, toMs: modifiedMs });
    const isSkipped = role === "skipped" || (compression !== undefined && !content);
    const fingerprint = content?.fingerprint ?? candidate.fingerprint;
    // With the checkpoints ruined, a live file is read again whole. Its rotations could repeat weeks, so they are a gap.
    const start = role === "log" && !wasTailed(path) && !state.isRuined ? firstOffset(candidate) : 0;
    const resumeAt = isSkipped ? fingerprint.offset : start + (start % unitBytesOf(reader.options.encoding));
    const order = state.nextNumber();
    const checkpoint: Checkpoint = { path, location, inode, modifiedMs, bornMs, fingerprint, resumeAt, order };
    if (isSkipped) checkpoint.isSkipped = true;
    const generation = new Generation(String(order), checkpoint, this.#parts, wasTailed(path));
    generation.moveTo(file, undefined, compression && candidate.fingerprint);
    this.#all.add(generation);
  }

  #forget(generation: Generation): void {
    generation.forget();
    this.#all.delete(generation);
  }

  #countGap({ path, modifiedMs }: Checkpoint, cause: string, bytes = 0): void {
    this.#parts.account.gap({ source: path, cause, bytes, fromMs: bytes > 0 ? undefined : modifiedMs });
  }
}

const numberOf = (inode: string): bigint => BigInt(inode.slice(inode.indexOf(":") + 1));
