import { monotonicMs } from "../../system/clock.ts";
import type { FileFacts } from "./disk.ts";

/** A file that has not changed for this long is no longer being made. */
const SETTLING_MS = 2000;

/**
 * New files that may be a rotation's work in progress: a copy whose original is about to be truncated, or half a
 * compressed file. To read them now would repeat lines, so they are held back until they settle.
 */
export class UnsettledCopies {
  /** By inode: since when it has had which size. */
  #waiting = new Map<string, { size: number; since: number }>();
  #waitingBefore = this.#waiting;

  get areWaiting(): boolean {
    return this.#waiting.size > 0;
  }

  /** Forgets those that are not asked about again. */
  startRound(): void {
    [this.#waitingBefore, this.#waiting] = [this.#waiting, new Map()];
  }

  holdsBack({ inode, size }: FileFacts): boolean {
    const earlier = this.#waitingBefore.get(inode);
    const copy = earlier?.size === size ? earlier : { size, since: monotonicMs() };
    if (monotonicMs() - copy.since >= SETTLING_MS) return false;
    this.#waiting.set(inode, copy);
    return true;
  }
}
