import { closeSync, fstatSync, openSync } from "node:fs";
import { monotonicMs } from "../../system/clock.ts";
import type { Log } from "../../system/log.ts";
import { Flag, nextTurn, sleep } from "../../system/waiting.ts";
import type { Reading } from "../text/run.ts";
import { type Candidate, inodeOf, openCandidate, rotationsOf, statOf } from "./candidates.ts";
import { Complaints } from "./complaints.ts";
import { Fifos } from "./fifo.ts";
import { GlobWatch } from "./glob-watch.ts";
import { markAt, START } from "./mark.ts";
import type { Places } from "./places.ts";
import { type Place, TailedFile } from "./tailed-file.ts";
import { isTwinOf, TWIN_MS, Twins } from "./twins.ts";

/** Changes are taken in no more often than this, so that a busy file is read in few pieces. */
const GATHER_MS = 25;

/** A file that has left the globs stays open until it has been quiet this long, since its writer may not know yet. */
const LINGER_MS = 30_000;

/** For what the kernel does not announce. */
const LOOK_AGAIN_MS = { blind: 1000, nothingFound: 5000 };

export interface TailerOptions {
  patterns: string[];
  isExcluded(path: string): boolean;
  /** For the files that are there now and not known. */
  firstOffset(file: Candidate): number;
  pollMs: number | undefined;
}

interface Followed {
  key: string;
  file: TailedFile;
  isMatched: boolean;
  isQueued: boolean;
  /** When it was first seen to have left the globs. */
  leftAt?: number;
  /** An earlier generation of the same log, whose lines come first. */
  older: Followed | undefined;
}

/** Decides which files to read, from where, and in which order. */
export class Tailer {
  readonly #options: TailerOptions;
  readonly #reading: Reading;
  readonly #places: Places;
  readonly #globs: GlobWatch;
  readonly #followed = new Map<string, Followed>();
  readonly #queue: Followed[] = [];
  readonly #hasWork = new Flag();
  readonly #fifos: Fifos;
  readonly #closing = new Set<Promise<void>>();
  readonly #complaints: Complaints;
  readonly #twins = new Twins();
  #scan: { timer: NodeJS.Timeout; at: number } | undefined;

  constructor(options: TailerOptions, reading: Reading, places: Places, log: Log) {
    this.#options = options;
    this.#reading = reading;
    this.#places = places;
    this.#complaints = new Complaints(log, () => this.#scanIn(LOOK_AGAIN_MS.nothingFound));
    this.#fifos = new Fifos(reading.reader, this.#complaints);
    this.#globs = new GlobWatch(options.patterns, () => this.#scanIn(GATHER_MS));
  }

  get openFiles(): number {
    return this.#followed.size + this.#fifos.size;
  }

  async run(): Promise<void> {
    const { stop } = this.#reading;
    this.#look(
      this.#places.retired.map(({ place }) => place),
      true,
    );
    for (; !stop.aborted; await sleep(GATHER_MS, stop)) {
      await this.#hasWork.take(stop);
      for (let next = this.#queue.shift(); next && !stop.aborted; next = this.#queue.shift())
        await this.#readSome(next);
    }
    clearTimeout(this.#scan?.timer);
    this.#globs.close();
    for (const followed of [...this.#followed.values()]) this.#close(followed, "nothing");
    await Promise.all([...this.#closing, this.#fifos.close()]);
  }

  #enqueue(followed: Followed): void {
    if (followed.isQueued) return;
    followed.isQueued = true;
    this.#queue.push(followed);
    this.#hasWork.raise();
  }

  #isOpen(followed: Followed | undefined): followed is Followed {
    return followed !== undefined && this.#followed.get(followed.file.inode) === followed;
  }

  async #readSome(followed: Followed): Promise<void> {
    followed.isQueued = false;
    if (!this.#isOpen(followed)) return;
    if (this.#isOpen(followed.older) && followed.older.isQueued) return this.#enqueue(followed);
    const { place } = followed.file;
    try {
      // With nothing read yet there is nothing to miss, so a rotation shows only in what it leaves behind.
      if (
        place.mark.offset === 0 &&
        fstatSync(followed.file.fd).mtimeMs !== place.modifiedMs &&
        rotationsOf(place, false).length > 0
      ) {
        this.#look([place]);
        if (this.#isOpen(followed.older) && followed.older.isQueued) return this.#enqueue(followed);
      }
      const result = followed.file.read();
      if (result === "rewritten") this.#look([]);
      if (typeof result === "string") return;
      this.#enqueue(followed);
      await result;
      await nextTurn();
    } catch (error) {
      this.#complaints.add(place.path, error);
    }
  }

  #scanIn(delayMs: number): void {
    const at = monotonicMs() + delayMs;
    if (this.#reading.stop.aborted || (this.#scan && this.#scan.at <= at)) return;
    clearTimeout(this.#scan?.timer);
    const scan = (): void => {
      this.#scan = undefined;
      this.#look([]);
    };
    this.#scan = { timer: setTimeout(scan, delayMs), at };
  }

  /** Brings the open files into line with the disk. `rotated` are places whose files may have been moved or copied. */
  #look(rotated: Place[], isStartUp = false): void {
    const matched = new Map<string, string>();
    const fifos = new Map<string, string>();
    for (const path of this.#globs.scan()) {
      const stats = this.#options.isExcluded(path) ? undefined : statOf(path);
      if (stats?.isFile() || stats?.isFIFO()) (stats.isFile() ? matched : fifos).set(inodeOf(stats), path);
    }
    this.#fifos.follow(fifos);
    for (const [inode, followed] of this.#followed) followed.isMatched = matched.has(inode);

    const truncated = [...this.#followed.values()].filter(
      ({ file }) => this.#complaints.attempt(file.path, () => file.isIntact()) === false,
    );
    const replaced = truncated.map((old) => ({
      old,
      place: old.file.place,
      fd: this.#complaints.attempt(old.file.path, () => reopen(old.file.fd)),
    }));
    for (const { old, place } of replaced)
      this.#places.retire({ key: old.key, place, firstBytes: old.file.firstBytes });
    const candidates = this.#candidates(matched, [...rotated, ...replaced.map(({ place }) => place)], isStartUp);
    const claims = this.#places.claim(candidates.toReversed());
    for (const { old } of replaced)
      this.#close(
        old,
        [...claims.values()].some(({ key, isExact }) => key === old.key && isExact) ? "whole-lines" : "all",
      );

    // Beside a log that has only grown, a name like a rotation's belongs to some other file.
    const unrotated = [...claims]
      .filter(
        ([{ path, actualPath }, { place }]) => path === actualPath && path === place.path && place.mark.offset > 0,
      )
      .map(([{ path }]) => path);
    const isStranger = ({ path, actualPath }: Candidate): boolean =>
      unrotated.includes(path) || this.#options.isExcluded(actualPath);
    this.#twins.startRound();
    for (const candidate of candidates) {
      const claim = claims.get(candidate);
      const isMatched = matched.has(candidate.inode);
      if (claim) this.#follow(candidate.fd, claim.key, claim.place, isMatched);
      else if (!candidate.isWanted || (!isMatched && isStranger(candidate)) || this.#mayBeACopy(candidate))
        closeSync(candidate.fd);
      else
        this.#followAfresh(
          candidate.fd,
          candidate.path,
          candidate.inode,
          isMatched,
          isStartUp ? this.#options.firstOffset(candidate) : 0,
        );
    }
    for (const { old, place, fd } of replaced)
      if (fd !== undefined)
        this.#followAfresh(fd, matched.get(place.inode) ?? place.path, place.inode, old.isMatched, 0);
    this.#closeQuietStrays();
    this.#planNextLook();
  }

  /** Oldest first. */
  #candidates(matched: Map<string, string>, rotated: Place[], isStartUp: boolean): Candidate[] {
    const found = new Map<string, Candidate>();
    const consider = (actualPath: string, path: string, wantedIfAfterMs: number): void => {
      const stats = statOf(actualPath);
      if (!stats?.isFile() || this.#followed.has(inodeOf(stats)) || found.has(inodeOf(stats))) return;
      const wanted = matched.has(inodeOf(stats)) ? Number.NEGATIVE_INFINITY : wantedIfAfterMs;
      const candidate = this.#complaints.attempt(actualPath, () => openCandidate(actualPath, path, wanted));
      if (candidate && found.has(candidate.inode)) closeSync(candidate.fd);
      else if (candidate) found.set(candidate.inode, candidate);
    };
    const newestByPath = new Map(
      rotated.toSorted((a, b) => a.modifiedMs - b.modifiedMs).map((place) => [place.path, place]),
    );
    for (const place of rotated) {
      const stats = statOf(place.path);
      const isUntouched =
        isStartUp && stats && inodeOf(stats) === place.inode && Math.abs(Number(stats.mtimeMs) - place.modifiedMs) < 1;
      const hasMoved = isStartUp && !matched.has(place.inode);
      const since = newestByPath.get(place.path)?.modifiedMs ?? 0;
      for (const other of isUntouched ? [] : rotationsOf(place, hasMoved)) consider(other, place.path, since);
    }
    for (const [inode, path] of matched) if (!this.#followed.has(inode)) consider(path, path, 0);
    return [...found.values()].sort(
      (a, b) => Number(a.path === a.actualPath) - Number(b.path === b.actualPath) || a.modifiedMs - b.modifiedMs,
    );
  }

  #mayBeACopy(candidate: Candidate): boolean {
    const isOriginal = ({ file }: Followed): boolean =>
      this.#complaints.attempt(candidate.actualPath, () => isTwinOf(candidate, file)) ?? false;
    return [...this.#followed.values()].some(isOriginal) && this.#twins.holdsBack(candidate);
  }

  #followAfresh(fd: number, path: string, inode: string, isMatched: boolean, offset: number): void {
    const mark = offset === 0 ? START : markAt(fd, offset);
    const { mtimeMs, birthtimeMs } = fstatSync(fd);
    const key = this.#places.newKey();
    const place = { path, inode, mark, resumeAt: offset, modifiedMs: mtimeMs, bornMs: birthtimeMs };
    this.#places.save(key, place);
    this.#follow(fd, key, place, isMatched);
  }

  #follow(fd: number, key: string, place: Place, isMatched: boolean): void {
    const save = (reached: Place): void => this.#places.save(key, reached);
    const file = new TailedFile({
      fd,
      place,
      reader: this.#reading.reader,
      save,
      changed: () => this.#enqueue(followed),
    });
    const followed: Followed = { key, file, isMatched, isQueued: false, older: undefined };
    const generations = [...this.#followed.values()].filter((each) => each.file.path === place.path);
    // A rotated file that is found late still goes ahead of the one that now has the name.
    const current = statOf(place.path);
    const newer = generations.find((each) => current && each.file.inode === inodeOf(current));
    followed.older = newer ? newer.older : generations.at(-1);
    if (newer) newer.older = followed;
    if (followed.older) this.#enqueue(followed.older);
    this.#followed.set(place.inode, followed);
    this.#enqueue(followed);
  }

  #close(followed: Followed, what: "nothing" | "whole-lines" | "all"): void {
    this.#followed.delete(followed.file.inode);
    followed.older = undefined;
    const closing = followed.file.close(what).finally(() => this.#closing.delete(closing));
    this.#closing.add(closing);
  }

  #closeQuietStrays(): void {
    for (const followed of [...this.#followed.values()]) {
      followed.leftAt = followed.isMatched ? undefined : (followed.leftAt ?? monotonicMs());
      if (followed.leftAt === undefined || followed.isQueued) continue;
      if (monotonicMs() - Math.max(followed.leftAt, followed.file.grewAt) < LINGER_MS) continue;
      const { place } = followed.file;
      this.#close(followed, "all");
      this.#places.retire({ key: followed.key, place: { ...place, resumeAt: place.mark.offset } });
    }
  }

  #planNextLook(): void {
    const followed = [...this.#followed.values()];
    const isBlind = this.#globs.isBlind || followed.some(({ file }) => !file.isWatched);
    const pollMs = this.#options.pollMs ?? (isBlind ? LOOK_AGAIN_MS.blind : undefined);
    if (pollMs !== undefined) for (const each of followed) this.#enqueue(each);
    if (pollMs !== undefined) this.#scanIn(pollMs);
    if (this.#twins.areWaiting) this.#scanIn(TWIN_MS / 4);
    if (followed.some(({ isMatched }) => !isMatched)) this.#scanIn(LINGER_MS / 2);
    if (this.openFiles === 0 || this.#complaints.areOpen) this.#scanIn(LOOK_AGAIN_MS.nothingFound);
  }
}

function reopen(fd: number): number {
  return openSync(`/proc/self/fd/${fd}`, "r");
}
