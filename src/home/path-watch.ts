import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../system/errors.ts";
import type { Files } from "../system/files.ts";
import type { Log } from "../system/log.ts";
import { sleep } from "../system/waiting.ts";
import type { Site } from "./site.ts";

/** Changes come in bursts, as when a directory is copied, so the path is checked only this long after one. */
const SETTLE_MS = 250;
const MOST_SETTLE_ROUNDS = 40;
/**
 * If the path names nothing, we wait this long before making a directory, since whoever removed it may be about to put
 * one back. A move that failed is retried at the same interval.
 */
const VACANCY_MS = 3000;

export interface PathWatchParts {
  log: Log;
  /** The site that is in use now. */
  site(): Site;
  /** Whether the last move failed, and so has to be tried again. */
  hasMoveFailed(): boolean;
  move(): void;
}

/** Decides when the spool has to move, because `file.path` has come to name another directory. */
export class PathWatch {
  readonly #parts: PathWatchParts;
  #isOn = false;
  #stopWatching: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(parts: PathWatchParts) {
    this.#parts = parts;
  }

  /** Watches the present site, in place of any other. */
  start(): void {
    const { log, site, hasMoveFailed } = this.#parts;
    const { directory, path } = site();
    this.#isOn = true;
    this.#stopWatching?.();
    this.#stopWatching = undefined;
    try {
      this.#stopWatching = directory.watch(path, () => this.checkSoon());
    } catch (error) {
      log.warn(`cannot watch ${path}, so a change is noticed only at the next write: ${messageOf(error)}`);
    }
    if (!site().isAtPath()) this.checkSoon(hasMoveFailed() ? VACANCY_MS : SETTLE_MS);
  }

  stop(): void {
    this.#isOn = false;
    this.#stopWatching?.();
    this.#stopWatching = undefined;
    clearTimeout(this.#timer);
  }

  checkSoon(delayMs = SETTLE_MS): void {
    if (this.#isOn) this.#timer ??= setTimeout(() => this.#check(delayMs >= VACANCY_MS), delayMs).unref();
  }

  #check(hasWaited: boolean): void {
    const site = this.#parts.site();
    this.#timer = undefined;
    // If the directory is the same, the change may have been to a file in it.
    if (site.isAtPath() && !this.#parts.hasMoveFailed()) void site.store.restoreFiles();
    else if (hasWaited || existsSync(site.path) || site.isWhereOpened()) this.#parts.move();
    else this.checkSoon(VACANCY_MS);
  }
}

/** A spool that is being copied into place must not be opened until it is whole. */
export async function untilUnchanging(files: Files, directory: string): Promise<void> {
  const contents = (): string =>
    files
      .list(directory)
      .map((name) => `${name} ${files.stat(join(directory, name))?.size}`)
      .join();
  for (let round = 0, before = contents(); round < MOST_SETTLE_ROUNDS; round++) {
    await sleep(SETTLE_MS);
    const now = contents();
    if (now === before) return;
    before = now;
  }
}
