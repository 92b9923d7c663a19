// Keeps the spool where `file.path` says, although that path can come to name another directory at any time:
// a card is mounted late or unmounted, or the directory is renamed, deleted or replaced.
//
// 1. All file work is relative to a directory that is open and locked: a `Site`.
// 2. A record is acknowledged only if the path still named that directory after the record was synced.
// 3. When the path names another, the spool there becomes the store, and the old one's backlog is appended to it.
// 4. Start-up finishes a move that was cut short, and looks for spools beneath mounts.

import type { Ledger } from "../ledger/ledger.ts";
import type { Loss } from "../ledger/loss.ts";
import type { Readers } from "../readers/readers.ts";
import type { NewRecord } from "../store/record.ts";
import type { FileStore } from "../store/spool/file-store.ts";
import { faultsOf, refuseDefaultInRam } from "../store/spool/medium.ts";
import type { FileStoreOptions } from "../store/spool/parts.ts";
import { stemOf } from "../store/spool/spool.ts";
import { checkpointedInputs, checkpointsPath } from "../store/state/checkpoints.ts";
import { Displaced, type Usage } from "../store/store.ts";
import type { Directory } from "../system/directory.ts";
import { messageOf } from "../system/errors.ts";
import { type Files, filesIn } from "../system/files.ts";
import { Trouble } from "../system/log.ts";
import { mediumAt } from "../system/mounts.ts";
import { atMost } from "../system/waiting.ts";
import { carryCheckpoints, carryHistory, carryRunningCounts, movedToPath } from "./carried-state.ts";
import { FormerSites } from "./former-sites.ts";
import { Handover } from "./handover.ts";
import { PathWatch, untilUnchanging } from "./path-watch.ts";
import { Site, type SiteParts } from "./site.ts";
import type { Storage } from "./storage.ts";

/** Senders wait this long for a move, so that their records follow the older ones. */
const MOVE_MS = 5000;

/** What the daemon must do around a move of the spool. */
export interface MoveHooks {
  /** Runs the job while no reload or shutdown does. */
  withLock(job: () => Promise<void>): Promise<void>;
  stopDelivering(): Promise<void>;
  /** Adds the readers to the new store and starts them. It must not throw. */
  startDelivering(): Promise<void>;
  /** Runs the job while no input that keeps checkpoints does. It must not throw. */
  withoutCheckpoints(job: () => Promise<void>): Promise<void>;
  /** Counts items that a former spool lost. Without a number it counts a gap. */
  countLoss(where: string, items?: number): void;
}

export interface HomeParts extends SiteParts {
  options: FileStoreOptions & { isDefault?: boolean };
}

/** The store of `output: file`, as the inputs see it: whichever spool `file.path` names. */
export class Home implements Storage {
  /** The files for the inputs' checkpoints. Those move last, once the inputs that keep them have stopped. */
  readonly checkpointFiles: Files;
  readonly #parts: HomeParts;
  readonly #trouble: Trouble;
  readonly #former: FormerSites;
  readonly #watch: PathWatch;
  #site: Site;
  #checkpointSite: Site;
  #hooks: MoveHooks | undefined;
  /** Set from when the path is found to name another directory until appends can go on. */
  #moving: Promise<void> | undefined;
  #isLeaving = false;

  static async open(parts: HomeParts): Promise<Home> {
    const home = new Home(parts, await Site.open(await openPath(parts), parts));
    try {
      await home.#former.find(home.#site);
      return home;
    } catch (error) {
      await home.close();
      throw error;
    }
  }

  private constructor(parts: HomeParts, site: Site) {
    this.#parts = { ...parts };
    this.#site = site;
    this.#checkpointSite = site;
    this.#trouble = new Trouble(parts.log);
    this.#former = new FormerSites(this.#parts);
    this.#watch = new PathWatch({
      log: parts.log,
      site: () => this.#site,
      hasMoveFailed: () => this.#trouble.cause !== undefined,
      move: () => void this.#follow(),
    });
    this.checkpointFiles = parts.retries.over(filesIn(parts.files, this.#path, () => this.#checkpointSite.directory));
    this.#use(site);
  }

  /** Readers use the present spool directly, and are started anew after a move. */
  get store(): FileStore {
    return this.#site.store;
  }

  get files(): Files {
    return this.#site.files;
  }

  get readers(): Readers {
    return this.#site.readers;
  }

  get ledger(): Ledger {
    return this.store.ledger;
  }

  get maxRecordBytes(): number {
    return this.store.maxRecordBytes;
  }

  append(...records: NewRecord[]): Promise<void> {
    if (this.#moving || this.#trouble.cause) return this.#appendAfterMove(records);
    return this.store.append(...records).catch((error) => {
      if (error instanceof Displaced) return this.#appendAfterMove(records);
      throw error;
    });
  }

  untilSynced(hurry: AbortSignal): Promise<void> {
    return this.store.untilSynced(hurry);
  }

  announce(loss: Loss): void {
    this.readers.announce(loss);
  }

  save(): Promise<void> {
    return this.store.saver.save();
  }

  usage(): Usage {
    const usage = this.store.usage();
    const { problem, notDurable } = faultsOf(this.#site.directory.medium(), this.#path);
    return { ...usage, notDurable, problem: this.#trouble.cause ?? problem ?? usage.problem ?? this.#former.problem };
  }

  configure(options: FileStoreOptions): void {
    this.#parts.options = options;
    this.store.configure(options);
  }

  /** Call before `start`. */
  setHooks(hooks: MoveHooks): void {
    this.#hooks = hooks;
    this.#former.countLoss = hooks.countLoss;
  }

  async start(): Promise<void> {
    const { problem, notDurable } = faultsOf(this.#site.directory.medium(), this.#path);
    for (const fault of [problem, notDurable]) if (fault) this.#parts.log.warn(fault);
    for (const gap of this.#site.untold.splice(0)) this.announce(gap);
    await this.store.start();
    if (this.#hooks) this.#watch.start();
    await this.#former.moveInto(this.#site, MOVE_MS);
  }

  /** Inputs open their checkpoints once, so any that are unreadable for a moment are waited for first. */
  untilCheckpointsReadable(): Promise<void> {
    const { options, retries } = this.#parts;
    return retries.untilReadable(async () => {
      for (const input of checkpointedInputs(this.checkpointFiles, options))
        this.checkpointFiles.readWhole(checkpointsPath(options, input));
    });
  }

  /** The inputs that have newer checkpoints in another spool, such as one on a card that is about to be mounted. */
  get inputsWithStaleCheckpoints(): string[] {
    const { files, location } = this.#site;
    return files.stat(movedToPath(location)) ? checkpointedInputs(files, location) : [];
  }

  /** Call when that other spool has not appeared in time, so that this one's checkpoints are used after all. */
  async trustCheckpoints(): Promise<void> {
    await this.files.remove(movedToPath(this.#site.location)).catch(() => {});
  }

  /** Call before a shutdown. It first makes any move that is due, so that the next start finds the backlog. */
  async stopFollowing(): Promise<void> {
    if (this.#hooks && !this.#site.isAtPath()) await this.#follow();
    this.#hooks = undefined;
    this.#watch.stop();
  }

  async close(): Promise<void> {
    this.#watch.stop();
    await this.#former.close();
    // A file may have been deleted a moment ago.
    await this.store.restoreFiles();
    await this.#site.close();
  }

  get #path(): string {
    return this.#parts.options.directory;
  }

  #use(site: Site): void {
    this.#site = site;
    site.store.isAtHome = (): boolean => {
      const isAtHome = site === this.#site && !this.#isLeaving && this.#site.isAtPath();
      if (!isAtHome) this.#watch.checkSoon();
      return isAtHome;
    };
  }

  async #appendAfterMove(records: NewRecord[]): Promise<void> {
    await atMost(2 * MOVE_MS, this.#follow());
    if (this.#moving || !this.#site.isAtPath()) throw new Displaced();
    return this.store.append(...records);
  }

  /** Resolves once appends can go on, or the move has failed. */
  #follow(): Promise<void> {
    const hooks = this.#hooks;
    if (!hooks) return Promise.resolve();
    this.#moving ??= new Promise((resolve) => {
      let isOpen = false;
      const letAppendsIn = (): void => {
        if (!isOpen) this.#moving = undefined;
        isOpen = true;
        resolve();
      };
      void hooks.withLock(async () => {
        try {
          if (this.#hooks && !this.#site.isAtPath()) await this.#move(hooks, letAppendsIn);
          this.#trouble.clear("accepting records again");
        } catch (error) {
          const cause = `cannot move the spool to what is now ${this.#path}: ${messageOf(error)}`;
          this.#trouble.report(cause, `${cause}; refusing records until that clears`);
        }
        if (this.#hooks) this.#watch.start();
        letAppendsIn();
      });
    });
    return this.#moving;
  }

  async #move(hooks: MoveHooks, letAppendsIn: () => void): Promise<void> {
    const { files, log, options } = this.#parts;
    const old = this.#site;
    await untilUnchanging(files, this.#path);
    if (this.#site.isAtPath()) return;
    const directory = await openPath(this.#parts);
    const isEmpty = !files.list(directory.handle).some((name) => name.startsWith(`${stemOf(options.name)}.`));
    if (isEmpty && old.directory.isDeleted()) return old.replaceDirectory(directory);

    // An unmounted card may come back. So it keeps its own count of its losses and, if the new directory is in RAM, a
    // copy of its records.
    const [was, now, location] = [old.directory.medium(), directory.medium(), old.directory.location()];
    const isUnmounted = !was.isMounted && !old.isWhereOpened() && !old.directory.isDeleted();
    const releases = !isUnmounted || was.ram !== undefined || now.ram === undefined;
    const next = await this.#openSuccessor(directory);
    log.warn(`${this.#path} is another directory now; moving the spool there`);

    this.#isLeaving = true;
    const [unwritten] = await Promise.all([old.store.finishWriting(), hooks.stopDelivering()]);
    if (isUnmounted) old.rememberLosses();
    old.retain();
    const where = isUnmounted ? undefined : location;
    await this.#former.add(new Handover({ from: old, where, releases, unwritten, log }), next);
    this.#use(next);
    this.#isLeaving = false;
    this.#trouble.clear("accepting records again");
    carryHistory(next, old, next);
    await hooks.startDelivering();
    carryRunningCounts(old, next);
    await this.start();
    letAppendsIn();

    await hooks.withoutCheckpoints(async () => {
      await carryCheckpoints(old, next, releases, log);
      this.#checkpointSite = next;
    });
    await old.close().catch(() => {});
  }

  async #openSuccessor(directory: Directory): Promise<Site> {
    await this.#former.close(directory);
    try {
      return await Site.open(directory, this.#parts);
    } catch (error) {
      await this.#former.moveInto(this.#site, 0);
      throw error;
    }
  }
}

async function openPath({ files, options }: HomeParts): Promise<Directory> {
  if (options.isDefault) refuseDefaultInRam(mediumAt(options.directory), options);
  await files.makeDirectory(options.directory);
  return files.openDirectory(options.directory);
}
