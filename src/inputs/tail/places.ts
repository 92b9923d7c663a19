import type { Checkpoints } from "../../store/checkpoints.ts";
import type { Candidate } from "./candidates.ts";
import { holds, markAt, SAMPLE_BYTES } from "./mark.ts";
import type { Place } from "./tailed-file.ts";

/** Of files that are gone. One may turn up again under another name, but not for ever. */
const MAX_RETIRED = 64;

export interface Retired {
  key: string;
  place: Place;
  /** Set if it was truncated just now. */
  firstBytes?: Buffer;
}

export interface Claim extends Retired {
  /** The file has every byte that was read, the unfinished line included. */
  isExact: boolean;
}

/** The saved places, and among them those that no open file continues. */
export class Places {
  readonly retired: Retired[];
  readonly #checkpoints: Checkpoints;
  #lastKey: number;
  #unseenSinceStart: number;

  constructor(checkpoints: Checkpoints) {
    const keys = checkpoints.keys().filter((key) => /^\d+$/.test(key));
    this.#checkpoints = checkpoints;
    this.retired = keys.map((key) => ({ key, place: checkpoints.get(key) as Place }));
    this.#lastKey = keys.reduce((most, key) => Math.max(most, Number(key)), 0);
    this.#unseenSinceStart = keys.length;
  }

  newKey(): string {
    return String(++this.#lastKey);
  }

  save(key: string, place: Place): void {
    this.#checkpoints.set(key, place);
  }

  retire(retired: Retired): void {
    this.retired.push(retired);
    // Those from before the start may be on a disk that is yet to be mounted, so they go slowly.
    this.#unseenSinceStart = Math.max(0, Math.min(this.#unseenSinceStart - 2, this.retired.length));
    for (const { key } of this.retired.splice(0, this.retired.length - MAX_RETIRED - this.#unseenSinceStart))
      this.#checkpoints.set(key, undefined);
  }

  /** Pairs files with the places that they continue, the surest pairs first. Each place is given once. */
  claim(candidates: Candidate[]): Map<Candidate, Claim> {
    const claims = new Map<Candidate, Claim>();
    const hasContent = (file: Candidate, old: Retired): boolean =>
      mayBeRelated(file, old) && holds(file.fd, old.place.mark, file.firstBytes);
    const tests: ((candidate: Candidate, retired: Retired) => boolean)[] = [
      (file, old) => file.inode === old.place.inode && hasContent(file, old),
      (file, old) => file.path === old.place.path && old.place.mark.offset > 0 && hasContent(file, old),
      (file, old) => old.place.mark.offset > 0 && hasContent(file, old),
      isShorterCopy,
    ];
    for (const test of tests) {
      for (const file of candidates.filter((each) => !claims.has(each))) {
        // Of several, the one that has got furthest.
        const [best] = this.retired
          .filter((old) => test(file, old))
          .sort((a, b) => b.place.mark.offset - a.place.mark.offset);
        if (!best) continue;
        this.retired.splice(this.retired.indexOf(best), 1);
        const isExact = test !== isShorterCopy;
        const place = isExact ? best.place : { ...best.place, mark: markAt(file.fd, file.size), resumeAt: file.size };
        claims.set(file, { key: best.key, place: { ...place, inode: file.inode, bornMs: file.bornMs }, isExact });
      }
    }
    for (const retired of this.retired) retired.firstBytes = undefined;
    return claims;
  }
}

/** Two logs can well start with the same few lines, so a short match counts only with some other sign. */
function mayBeRelated(file: Candidate, { place, firstBytes }: Retired): boolean {
  return (
    place.mark.offset >= SAMPLE_BYTES ||
    firstBytes !== undefined ||
    file.path.startsWith(place.path) ||
    file.modifiedMs === place.modifiedMs ||
    (file.inode === place.inode && file.bornMs === place.bornMs)
  );
}

/** We had read on, past the end of the copy, before the original was truncated. */
function isShorterCopy({ firstBytes, size }: Candidate, old: Retired): boolean {
  return (
    size > 0 &&
    size < old.place.mark.offset &&
    old.firstBytes?.subarray(0, firstBytes.length).equals(firstBytes) === true
  );
}
