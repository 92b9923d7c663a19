import { totalLost } from "../ledger/delivery-counts.ts";
import type { InputCounts } from "../ledger/ledger.ts";
import { describeAmount, type Loss } from "../ledger/loss.ts";
import { Readers } from "../readers/readers.ts";
import { FileStore } from "../store/spool/file-store.ts";
import type { FileStoreOptions } from "../store/spool/parts.ts";
import type { ReadRetries } from "../store/spool/read-retries.ts";
import { SpoolInUse, type SpoolLocation, stemOf } from "../store/spool/spool.ts";
import type { Directory } from "../system/directory.ts";
import { type Files, filesIn } from "../system/files.ts";
import type { Log } from "../system/log.ts";

export interface SiteParts {
  files: Files;
  retries: ReadRetries;
  options: FileStoreOptions;
  log: Log;
}

/** A site is one directory that `file.path` names or has named. It is open and locked, and so is the spool in it. */
export class Site {
  /** These files are always in this directory, whatever becomes of the path. */
  readonly files: Files;
  readonly location: SpoolLocation;
  store!: FileStore;
  readers!: Readers;
  directory: Directory;
  /** Where the directory was when it was opened. */
  openedAt: string;
  /** The counts that it had before this process added to them. */
  inputCountsAtStart = new Map<string, InputCounts>();
  /** The items that each reader had lost before this process opened the spool. */
  lossesAtStart = new Map<string, number>();
  /** Gaps that start-up has counted. They wait here until the configured readers are there to be told. */
  untold: Loss[] = [];
  #users = 1;

  /** The site owns `directory` from now on, and closes it if opening fails. */
  static async open(directory: Directory, parts: SiteParts): Promise<Site> {
    const site = new Site(directory, parts);
    try {
      lock(directory, parts.options);
      site.store = await FileStore.open(site.files, parts.options, parts.log);
      site.readers = new Readers(site.store, parts.log);
      site.untold = site.store.takeUntold();
      for (const gap of site.untold) parts.log.warn(`lost ${describeAmount(gap)}: ${gap.why}`);
      site.rememberInputCounts();
      site.rememberLosses();
      return site;
    } catch (error) {
      await site.store?.close().catch(() => {});
      directory.close();
      throw error;
    }
  }

  private constructor(directory: Directory, { files, retries, options }: SiteParts) {
    this.directory = directory;
    this.openedAt = directory.location();
    this.location = { directory: options.directory, name: options.name };
    const pinned = filesIn(files, options.directory, () => this.directory);
    this.files = retries.over(pinned, directory.id);
  }

  /** `file.path`. */
  get path(): string {
    return this.location.directory;
  }

  /** Whether the path still names this directory. If it cannot be examined, nothing shows a move, so this is true. */
  isAtPath(): boolean {
    try {
      return this.directory.isAt(this.path);
    } catch {
      return true;
    }
  }

  /** If the directory has not moved and yet the path names another, that one was mounted over it. */
  isWhereOpened(): boolean {
    return this.directory.location() === this.openedAt;
  }

  rememberInputCounts(): void {
    this.inputCountsAtStart = structuredClone(this.store.ledger.inputs);
  }

  rememberLosses(): void {
    for (const { name, state } of this.readers.all) this.lossesAtStart.set(name, totalLost(state.account.tally));
  }

  /** Continues in an empty directory that has replaced this site's deleted one. */
  async replaceDirectory(directory: Directory): Promise<void> {
    try {
      lock(directory, this.location);
    } catch (error) {
      directory.close();
      throw error;
    }
    this.directory.close();
    this.directory = directory;
    this.openedAt = directory.location();
    await this.store.restoreFiles();
  }

  /** Adds a reference. The site is really closed only when `close` has been called for each. */
  retain(): void {
    this.#users++;
  }

  async close(): Promise<void> {
    if (--this.#users > 0) return;
    this.readers.close();
    await this.store.close().finally(() => this.directory.close());
  }
}

function lock(directory: Directory, location: SpoolLocation): void {
  if (!directory.lock(stemOf(location.name))) throw new SpoolInUse(location);
}
