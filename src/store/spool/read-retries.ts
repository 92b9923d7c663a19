// A read can fail for a moment, as with a loose card or no descriptor to spare, or for ever, as on a worn-out sector.
// Only time tells them apart. So a failure is an error, which the caller retries, until it has lasted a while.
// After that the bytes read as zeros, which no checksum accepts, and what they held is counted as lost.
import { monotonicMs } from "../../system/clock.ts";
import { codeOf, Failure, messageOf } from "../../system/errors.ts";
import type { Files, ReadableFile } from "../../system/files.ts";
import type { Log } from "../../system/log.ts";
import { sleep } from "../../system/waiting.ts";

const PATIENCE_MS = 20_000;
const LEAST_ATTEMPTS = 3;
/** A failure that is not met again for this long is forgotten. It is longer than any pause between retries. */
const FORGET_MS = 15 * 60_000;
const MOST_DOUBLINGS = 8;
const RETRY_MS = 500;
const PAGE_BYTES = 4096;
/** These errors mean that the system is short of resources, so they are never a reason to give up on a file. */
const SHORTAGES = ["EMFILE", "ENFILE", "ENOMEM"];

/** A file cannot be read now. It may be later. */
export class Unreadable extends Failure {}

/** One kind of call on one file. `start` and `end` are 0 unless it reads a part of the file. */
interface Access {
  key: string;
  path: string;
  start: number;
  end: number;
}

interface Failing {
  since: number;
  lastAt: number;
  attempts: number;
  /** The last access that failed. The file counts as readable again once that access succeeds. */
  access: Access;
  isGivenUp: boolean;
}

export class ReadRetries {
  readonly #log: Log;
  readonly #patienceMs: number;
  readonly #failing = new Map<string, Failing>();
  /**
   * How many files were given up since the last successful read. Each doubles the patience, since the whole card may
   * have come loose.
   */
  #givenUpInARow = 0;

  /** With a patience of 0 it gives up at once, which suits a command that only shows records. */
  constructor(log: Log, patienceMs = PATIENCE_MS) {
    this.#log = log;
    this.#patienceMs = patienceMs;
  }

  /**
   * Wraps `files` so that a failed read throws `Unreadable` until it is given up. `directoryId` tells apart the
   * directories that one path has named.
   */
  over(files: Files, directoryId = ""): Files {
    const keyOf = (path: string, call: string): string => `${directoryId} ${call} ${path}`;
    const attempt = <T>(call: string, path: string, read: () => T, instead: (error: unknown) => T): T =>
      this.#attempt({ key: keyOf(path, call), path, start: 0, end: 0 }, read, instead);
    const nothing = (): undefined => undefined;
    const stat: Files["stat"] = (path) => attempt("stat", path, () => files.stat(path), nothing);
    const readWhole: Files["readWhole"] = (path) => {
      const salvaged = (): Buffer => salvageWhole(files, path);
      return attempt("read", path, () => files.readWhole(path), salvaged);
    };
    const openToRead = (path: string): ReadableFile => {
      const allZeros = (error: unknown): ReadableFile => {
        // The spool then leaves the file alone, so that a user who may read it still can.
        if (codeOf(error) === "EACCES") throw error;
        return { inode: stat(path)?.inode ?? 0, hasLostPages: true, read: (into) => into.fill(0), close() {} };
      };
      const file = attempt("open", path, () => files.openToRead(path), allZeros);
      const key = keyOf(path, "read");
      const read = (into: Buffer, start: number): void => {
        const salvaged = (): void => {
          retrying.hasLostPages = true;
          salvage(file, into, start);
        };
        this.#attempt({ key, path, start, end: start + into.length }, () => file.read(into, start), salvaged);
      };
      const retrying: ReadableFile = {
        inode: file.inode,
        hasLostPages: file.hasLostPages,
        read,
        close: () => file.close(),
      };
      return retrying;
    };
    return { ...files, stat, readWhole, openToRead };
  }

  /** Runs the job again for as long as it meets a file that is unreadable. */
  async untilReadable<T>(job: () => Promise<T>): Promise<T> {
    for (; ; await sleep(RETRY_MS)) {
      try {
        return await job();
      } catch (error) {
        if (!(error instanceof Unreadable)) throw error;
      }
    }
  }

  #attempt<T>(access: Access, read: () => T, instead: (error: unknown) => T): T {
    try {
      const result = read();
      if (access.end > 0 || Buffer.isBuffer(result)) this.#givenUpInARow = 0;
      const failed = this.#failing.get(access.key)?.access;
      if (failed && access.start <= failed.start && access.end >= failed.end) this.#failing.delete(access.key);
      return result;
    } catch (error) {
      if (codeOf(error) === "ENOENT") throw error;
      const cause = `cannot read ${access.path} (${codeOf(error) ?? messageOf(error)})`;
      const failing = this.#note(access, cause);
      if (SHORTAGES.includes(codeOf(error) ?? "")) failing.since = failing.lastAt;
      else if (failing.isGivenUp || this.#givesUp(failing, cause)) return instead(error);
      throw new Unreadable(cause);
    }
  }

  #note(access: Access, cause: string): Failing {
    const now = monotonicMs();
    for (const [old, { lastAt }] of this.#failing) if (now - lastAt > FORGET_MS) this.#failing.delete(old);
    const known = this.#failing.get(access.key);
    if (!known && this.#patienceMs > 0) this.#log.warn(`${cause}; will try again`);
    const { since = now, attempts = 0, isGivenUp = false } = known ?? {};
    const failing = { since, lastAt: now, attempts: attempts + 1, access, isGivenUp };
    this.#failing.set(access.key, failing);
    return failing;
  }

  #givesUp(failing: Failing, cause: string): boolean {
    const patienceMs = this.#patienceMs * 2 ** Math.min(this.#givenUpInARow, MOST_DOUBLINGS);
    if (patienceMs > 0 && (failing.attempts < LEAST_ATTEMPTS || failing.lastAt - failing.since < patienceMs))
      return false;
    failing.isGivenUp = true;
    this.#givenUpInARow++;
    this.#log.error(`${cause}; giving up on the part that is unreadable`);
    return true;
  }
}

/** Reads page by page, with zeros for those that fail. */
function salvage(file: ReadableFile, into: Buffer, position: number): void {
  for (let done = 0; done < into.length; ) {
    const page = into.subarray(done, done + PAGE_BYTES - ((position + done) % PAGE_BYTES));
    try {
      file.read(page, position + done);
    } catch {
      page.fill(0);
    }
    done += page.length;
  }
}

function salvageWhole(files: Files, path: string): Buffer {
  try {
    const bytes = Buffer.alloc(files.stat(path)?.size ?? 0);
    const file = files.openToRead(path);
    salvage(file, bytes, 0);
    file.close();
    return bytes;
  } catch {
    // A single zero byte makes the caller treat the file as ruined, and not as empty.
    return Buffer.alloc(1);
  }
}
