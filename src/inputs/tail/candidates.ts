import { type BigIntStats, closeSync, constants, fstatSync, openSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { bytesAt } from "./mark.ts";
import type { Place } from "./tailed-file.ts";

/** `.1`, `-20250304`, `.2025-03-04_10`, `.old`. */
const ROTATED_SUFFIX = /^([._-]\d[\d._-]*|\.old)$/;

/** gzip, xz, zstd, bzip2 and zip. */
const COMPRESSED = /^(1f8b|fd377a58|28b52ffd|425a68..3141|504b0304)/;

/** A file that is not being read, and perhaps should be. */
export interface Candidate {
  fd: number;
  /** Of the log that it is, or is a rotation of. */
  path: string;
  actualPath: string;
  inode: string;
  size: number;
  modifiedMs: number;
  bornMs: number;
  firstBytes: Buffer;
  /** Even if nothing shows that it continues something that we were reading. */
  isWanted: boolean;
}

export const inodeOf = ({ dev, ino }: BigIntStats): string => `${dev}:${ino}`;

export function statOf(path: string): BigIntStats | undefined {
  try {
    return statSync(path, { bigint: true });
  } catch {
    return undefined;
  }
}

/** Undefined if it is compressed, which only a rotated copy is. */
export function openCandidate(actualPath: string, path: string, wantedIfAfterMs: number): Candidate | undefined {
  const fd = openSync(actualPath, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const firstBytes = bytesAt(fd, 0);
    const { size, mtimeMs, birthtimeMs } = fstatSync(fd);
    const inode = inodeOf(fstatSync(fd, { bigint: true }));
    if (COMPRESSED.test(firstBytes.toString("hex", 0, 6))) return void closeSync(fd);
    return {
      fd,
      path,
      actualPath,
      inode,
      size,
      modifiedMs: mtimeMs,
      bornMs: birthtimeMs,
      firstBytes,
      isWanted: mtimeMs > wantedIfAfterMs,
    };
  } catch (error) {
    closeSync(fd);
    throw error;
  }
}

/** What a rotation may have made of a file, whether or not the globs match it. `byInode` looks under every name. */
export function rotationsOf({ path, inode }: Place, byInode: boolean): string[] {
  const directory = dirname(path);
  const name = basename(path);
  const isRotation = (other: string): boolean =>
    other.startsWith(name) && ROTATED_SUFFIX.test(other.slice(name.length));
  const isSameFile = (other: string): boolean => {
    const stats = byInode && statOf(join(directory, other));
    return stats ? inodeOf(stats) === inode : false;
  };
  try {
    return readdirSync(directory)
      .filter((other) => isRotation(other) || isSameFile(other))
      .map((other) => join(directory, other));
  } catch {
    return [];
  }
}
