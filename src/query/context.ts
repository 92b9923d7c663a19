// The lines around each match, as `grep --context` shows them.
import type { Condition } from "../event/condition.ts";
import { conditionOfQuery, type Query } from "../event/query.ts";
import type { Archive } from "./archive.ts";
import type { Line, LinePlace } from "./line.ts";

/** Once the last match is this far behind, a search for the next is cheaper than decoding every line up to it. */
const SEARCH_AGAIN_AFTER_LINES = 500;

export interface Shown extends Line {
  /** It is shown only because it is near a match. */
  isContext?: boolean;
  /** Lines were left out between it and the one that is shown before it. */
  followsBreak?: boolean;
}

/** The lines that can be a match's neighbours: those from the same sources, whatever they say. */
export function neighboursOf({ service, host, tag, boot }: Query): Query {
  return { service, host, tag, boot };
}

/** Takes the lines of `neighboursOf(query)`, and keeps the matches and `size` lines on each side of them. */
export class ContextWindow {
  readonly size: number;
  /** The lines that it has taken since the latest match. */
  sinceMatch = Number.POSITIVE_INFINITY;
  readonly #isMatch: Condition;
  /** At least the latest `size` of the lines that were not shown. */
  #held: Line[] = [];
  #hasShown = false;

  constructor(query: Query, size: number) {
    this.size = size;
    this.#isMatch = conditionOfQuery(query);
  }

  take(lines: Line[]): Shown[] {
    const { size } = this;
    const shown: Shown[] = [];
    for (const line of lines) {
      if (this.#isMatch(line.event)) {
        const first = shown.length;
        for (const held of this.#held.splice(0).slice(-size)) shown.push({ ...held, isContext: true });
        shown.push(line);
        if (this.#hasShown && this.sinceMatch > 2 * size) (shown[first] as Shown).followsBreak = true;
        [this.sinceMatch, this.#hasShown] = [0, true];
      } else if (++this.sinceMatch <= size) shown.push({ ...line, isContext: true });
      else if (this.#held.push(line) > 2 * size) this.#held = this.#held.slice(-size);
    }
    return shown;
  }
}

/** The first `most` lines of a read. */
async function firstOf(read: AsyncIterable<Line[]>, most: number): Promise<Line[]> {
  const first: Line[] = [];
  for await (const lines of read) if (first.push(...lines) >= most) break;
  return first.slice(0, most);
}

const isSamePlace = (a: LinePlace, b: LinePlace): boolean =>
  a.seq === b.seq && a.index === b.index && a.spool === b.spool;

/** The matches after `from`, each with `size` neighbours on both sides. `size` is at least 1. */
export async function* linesWithContext(
  archive: Archive,
  query: Query,
  size: number,
  from?: LinePlace,
): AsyncGenerator<Shown[]> {
  const neighbours = neighboursOf(query);
  const window = new ContextWindow(query, size);
  for (let reached = from, isFirst = true; ; isFirst = false) {
    const [match] = await firstOf(archive.lines(query, { from: reached }), 1);
    if (!match) return;
    const before = await firstOf(archive.lines(neighbours, { direction: "backward", from: match.place }), size);
    const taken = isFirst ? -1 : before.findIndex(({ place }) => isSamePlace(place, reached as LinePlace));
    yield window.take([...before.slice(0, taken < 0 ? size : taken).reverse(), match]);
    reached = match.place;
    for await (const lines of archive.lines(neighbours, { from: match.place })) {
      yield window.take(lines);
      reached = (lines.at(-1) as Line).place;
      // A search reads its first record from the start, which for each match in one huge record would be quadratic.
      if (reached.seq !== match.place.seq && window.sinceMatch > 2 * size + SEARCH_AGAIN_AFTER_LINES) break;
    }
  }
}
