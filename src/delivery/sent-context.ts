import { type ContextProgress, reachOf } from "../ledger/recalls.ts";
import { logsBetween } from "../query/search.ts";
import { arrivedWithin, laterOf, type Sequence, type StoredRecord } from "../store/record.ts";
import { addLine, ContextFinder, type Lines, type RecallParts } from "./context-finder.ts";

/** Works out which lines have been sent as context, by looking ahead for their errors. Ask it in order; it may be asked again. */
export class SentContext {
  readonly #progress: ContextProgress;
  readonly #finder: ContextFinder;
  readonly #upcoming: AsyncGenerator<StoredRecord>;
  readonly #lines: Lines = new Map();
  /** The first record that has been read and not yet looked at. */
  #next: StoredRecord | undefined;

  /** It will be asked only about records after `after`. */
  constructor(parts: RecallParts, progress: ContextProgress, after: Sequence) {
    const through = BigInt(progress.done.at(-1)?.[1] ?? 0);
    this.#progress = progress;
    this.#finder = new ContextFinder(parts, progress);
    this.#upcoming = logsBetween(parts.stream, laterOf(after, BigInt(progress.from)), through);
  }

  async in(record: StoredRecord): Promise<Iterable<number>> {
    for (;;) {
      this.#next ??= (await this.#upcoming.next()).value;
      const later = this.#next;
      if (!later) break;
      if (later.seq > record.seq && !arrivedWithin(reachOf(this.#progress), record.arrival, later.arrival)) break;
      this.#next = undefined;
      if (later.seq < record.seq || !this.#isDone(later.seq)) continue;
      for (const [seq, indexes] of (await this.#finder.contextOf(later)).lines)
        for (const index of indexes) addLine(this.#lines, seq, index);
    }
    return this.#lines.get(record.seq) ?? [];
  }

  /** It will not be asked about the records up to here again. */
  forgetThrough(through: Sequence): void {
    for (const seq of this.#lines.keys()) if (seq <= through) this.#lines.delete(seq);
  }

  #isDone(seq: Sequence): boolean {
    return this.#progress.done.some(([after, through]) => BigInt(after) < seq && seq <= BigInt(through));
  }
}
