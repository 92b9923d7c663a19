import * as fs from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { addon } from "./addon.ts";
import { type Directory, openDirectory } from "./directory.ts";
import { codeOf } from "./errors.ts";

export interface ReadableFile {
  readonly inode: number;
  /** Some of the zeros that it has given stand for pages that the disk cannot read. */
  hasLostPages?: boolean;
  /** Fills `into`. Bytes that are cut off come as zeros. It throws if any cannot be read. */
  read(into: Buffer, position: number): void;
  close(): void;
}

export interface WritableFile {
  /** With `sync`, all that was ever written to the file survives a power cut once this resolves. */
  write(bytes: Buffer, position: number, sync: boolean): Promise<void>;
  truncate(size: number): void;
  close(): void;
}

/** All that the store asks of a file system. Tests swap in one that forgets what was not synced. */
export interface Files {
  /** The names of the regular files; none if the directory does not exist. */
  list(directory: string): string[];
  /** Undefined if there is no such file. `allocated` is the room that it takes on the disk. */
  stat(path: string): { size: number; inode: number; allocated?: number } | undefined;
  readWhole(path: string): Buffer | undefined;
  /** Of the file system that holds `directory`, in bytes. */
  space(directory: string): { free: number; total: number };
  openToRead(path: string): ReadableFile;
  /** `new` fails if the name is taken; `any` opens the file or creates it. Neither truncates. */
  openToWrite(path: string, which: "new" | "any"): Promise<WritableFile>;
  openDirectory(directory: string): Directory;
  /** Makes the directory's names durable. A new file's name is not, until then. */
  syncDirectory(directory: string): Promise<void>;
  /** Durably, with any missing parents. */
  makeDirectory(directory: string, mode?: number): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** A file that is gone already is no error. */
  remove(path: string): Promise<void>;
  /** Returns the way to unlock, or undefined if another process holds the lock. */
  lock(path: string): (() => void) | undefined;
  /** Calls back when the file, or anything in the directory, changes. Returns the way to stop. */
  watch(path: string, changed: () => void): () => void;
}

const { O_CREAT, O_EXCL, O_RDONLY, O_WRONLY } = fs.constants;
const PRIVATE_FILE = 0o600;
const PRIVATE_DIRECTORY = 0o700;
const fsync = promisify(fs.fsync);
const rename = promisify(fs.rename);
const unlink = promisify(fs.unlink);

function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

export const diskFiles: Files = {
  list: (directory) =>
    (unlessMissing(() => fs.readdirSync(directory, { withFileTypes: true })) ?? [])
      .filter((entry) => entry.isFile())
      .map((entry) => entry.name),

  stat(path) {
    const found = fs.statSync(path, { throwIfNoEntry: false });
    return found && { size: found.size, inode: found.ino, allocated: found.blocks * 512 };
  },

  readWhole: (path) => unlessMissing(() => fs.readFileSync(path)),

  space(directory) {
    const { bavail, blocks, bsize } = fs.statfsSync(directory);
    return { free: bavail * bsize, total: blocks * bsize };
  },

  openToRead(path) {
    const fd = fs.openSync(path, O_RDONLY);
    const mapped = new (addon().MappedFile)(fd);
    return {
      inode: fs.fstatSync(fd).ino,
      read: (into, position) => mapped.read(into, position),
      close() {
        mapped.unmap();
        fs.closeSync(fd);
      },
    };
  },

  async openToWrite(path, which) {
    const fd = fs.openSync(path, O_WRONLY | O_CREAT | (which === "new" ? O_EXCL : 0), PRIVATE_FILE);
    return {
      write: (bytes, position, sync) => addon().write(fd, bytes, position, sync),
      truncate: (size) => fs.ftruncateSync(fd, size),
      close: () => fs.closeSync(fd),
    };
  },

  openDirectory,

  async syncDirectory(directory) {
    const fd = fs.openSync(directory, O_RDONLY);
    await fsync(fd).finally(() => fs.closeSync(fd));
  },

  async makeDirectory(directory, mode = PRIVATE_DIRECTORY) {
    // Node's own recursive mkdir never returns inside a directory that has been deleted.
    const path = resolve(directory);
    const isThere = (): boolean => fs.statSync(path, { throwIfNoEntry: false })?.isDirectory() === true;
    if (isThere()) return;
    await diskFiles.makeDirectory(dirname(path), mode);
    try {
      fs.mkdirSync(path, { mode });
    } catch (error) {
      if (!isThere()) throw error;
    }
    await diskFiles.syncDirectory(dirname(path));
  },

  rename,

  remove: (path) =>
    unlink(path).catch((error: unknown) => {
      if (codeOf(error) !== "ENOENT") throw error;
    }),

  lock(path) {
    // Opened for reading, so that it works on a file system that has turned read-only.
    const fd = fs.openSync(path, O_RDONLY | O_CREAT, PRIVATE_FILE);
    if (addon().tryLock(fd)) return () => fs.closeSync(fd);
    fs.closeSync(fd);
    return undefined;
  },

  watch(path, changed) {
    const watcher = fs.watch(path, changed).on("error", changed);
    return () => watcher.close();
  },
};

/** What is left to the rest of the system, of a file system of this size. */
export function defaultMinFree(total: number): number {
  return Math.min(Math.floor(total / 20), 64 * 1024 * 1024);
}

/** Wraps `files` so that paths under `root` lead into the open directory `current()`, whatever `root` names by now. */
export function filesIn(files: Files, root: string, current: () => Directory): Files {
  const pinned = (path: string): string => {
    const isPlainlyInside = path === root || path.startsWith(`${root}/`);
    // `relative` is slow, and this runs for each commit.
    return isPlainlyInside ? current().handle + path.slice(root.length) : join(current().handle, relative(root, path));
  };
  const rethrow = (error: unknown): never => {
    if (error instanceof Error) error.message = error.message.replaceAll(current().handle, root);
    throw error;
  };
  const now = <T>(call: () => T): T => {
    try {
      return call();
    } catch (error) {
      return rethrow(error);
    }
  };
  return {
    list: (directory) => now(() => files.list(pinned(directory))),
    stat: (path) => now(() => files.stat(pinned(path))),
    readWhole: (path) => now(() => files.readWhole(pinned(path))),
    space: (directory) => now(() => files.space(pinned(directory))),
    openToRead: (path) => now(() => files.openToRead(pinned(path))),
    openToWrite: (path, which) => files.openToWrite(pinned(path), which).catch(rethrow),
    openDirectory: (directory) => now(() => files.openDirectory(pinned(directory))),
    syncDirectory: (directory) => files.syncDirectory(pinned(directory)).catch(rethrow),
    makeDirectory: (directory, mode) => files.makeDirectory(pinned(directory), mode).catch(rethrow),
    rename: (from, to) => files.rename(pinned(from), pinned(to)).catch(rethrow),
    remove: (path) => files.remove(pinned(path)).catch(rethrow),
    lock: (path) => now(() => files.lock(pinned(path))),
    watch: (path, changed) => now(() => files.watch(pinned(path), changed)),
  };
}

export function sizesIn(files: Files, directory: string): number[] {
  return files.list(directory).map((name) => files.stat(join(directory, name))?.size ?? 0);
}

/** Undefined on any error. Use it only for optional files, never for the spool's own state. */
export function readIfPossible(files: Files, path: string): Buffer | undefined {
  try {
    return files.readWhole(path);
  } catch {
    return undefined;
  }
}

/** Writes a small file in place and syncs it. Its name is not yet durable. */
export async function writeSynced(files: Files, path: string, bytes: Buffer, position = 0): Promise<void> {
  const file = await files.openToWrite(path, "any");
  await file.write(bytes, position, true).finally(() => file.close());
}

/** After a power cut the file holds the old text or the new, never a mixture. */
export async function replaceAtomically(files: Files, path: string, text: string | Buffer): Promise<void> {
  const temporary = `${path}.tmp`;
  await files.remove(temporary);
  try {
    await writeSynced(files, temporary, Buffer.from(text));
  } catch (error) {
    // On a full disk, a part of it would take the last of the room.
    await files.remove(temporary).catch(() => {});
    throw error;
  }
  await files.rename(temporary, path);
  await files.syncDirectory(dirname(path));
}
