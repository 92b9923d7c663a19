import { monotonicMs } from "../../system/clock.ts";
import type { Candidate } from "./candidates.ts";
import { isCopyOf } from "./mark.ts";
import type { TailedFile } from "./tailed-file.ts";

/** A copy is made before its original is truncated. One that is still a twin after this is a log of its own. */
export const TWIN_MS = 2000;

export function isTwinOf({ fd, size, firstBytes, actualPath }: Candidate, file: TailedFile): boolean {
  const { path, mark } = file.place;
  if (mark.offset === 0 || path === actualPath) return false;
  // A copy starts out empty.
  if (size === 0) return actualPath.startsWith(path);
  return file.firstBytes[0] === firstBytes[0] && isCopyOf(fd, size, file.fd);
}

/** New files that look like one that is being read, and are held back in case they are a rotation's copy. */
export class Twins {
  /** By inode: since when it has been a twin, at which size. */
  #waiting = new Map<string, { size: number; since: number }>();
  #waitingBefore = this.#waiting;

  get areWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  /** Forgets those that are not asked about again. */
  startRound(): void {
    [this.#waitingBefore, this.#waiting] = [this.#waiting, new Map()];
  }

  holdsBack({ inode, size }: Candidate): boolean {
    const earlier = this.#waitingBefore.get(inode);
    const twin = earlier?.size === size ? earlier : { size, since: monotonicMs() };
    if (monotonicMs() - twin.since >= TWIN_MS) return false;
    this.#waiting.set(inode, twin);
    return true;
  }
}
