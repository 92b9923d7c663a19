// A segment is normally deleted whole, once every reader has passed it. One stuck signal, or one stuck sink that wants
// only a few of the records, would then pin all the others. So when room is needed, such segments are rewritten with
// only what a reader has yet to deliver. Nothing is lost by it, and it happens under both values of `file.on-full`.
import { bySignal, SIGNALS, type Signal } from "../../otlp/signal.ts";
import { HIGHEST_SEVERITY } from "../../otlp/walk.ts";
import { nextTurn } from "../../system/waiting.ts";
import { BlockWriter } from "../format/block-writer.ts";
import type { Head } from "../head.ts";
import { type Holder, sumOf } from "../holders.ts";
import { type Need, neededPartOf } from "../needed.ts";
import { type StoredRecord, signalOf } from "../record.ts";
import { mayHoldContext } from "./context-history.ts";
import { dropSurveyed, survey } from "./dropping.ts";
import type { SpoolParts } from "./parts.ts";
import type { Retention } from "./retention.ts";
import type { Segment } from "./segment.ts";

/** A few errors that were sent ahead are not worth rewriting the segment around them. */
const LEAST_SHARE_OUT_OF_ORDER = 1 / 4;

export class Reclamation {
  readonly #parts: SpoolParts;
  readonly #retention: Retention;
  readonly #head: Head;
  readonly #closeOpenSegment: () => void;
  /** For each segment, how the readers stood when it was last looked at. It is not read again until that changes. */
  #examined = new WeakMap<Segment, string>();
  #conditions: Holder["when"][] = [];

  constructor(parts: SpoolParts, retention: Retention, head: Head, closeOpenSegment: () => void) {
    this.#parts = parts;
    this.#retention = retention;
    this.#head = head;
    this.#closeOpenSegment = closeOpenSegment;
  }

  makeRoom(isShort: () => boolean): Promise<void> {
    const { holders } = this.#parts;
    return this.#retention.withLock(async () => {
      const conditions = holders().all.map(({ when }) => when);
      if (conditions.some((when, index) => when !== this.#conditions[index])) this.#examined = new WeakMap();
      this.#conditions = conditions;
      for (const segment of conditions.length > 0 ? this.#inOrderOfReducing() : []) {
        const signals = SIGNALS.filter((signal) => this.#mayHoldUnneeded(segment, signal));
        if (signals.length === 0) continue;
        const passed = holders().all.map((reader) => this.#standingOf(reader, segment));
        const standing = [segment.lastSeq, signals, passed].join();
        if (this.#examined.get(segment) === standing) continue;
        this.#examined.set((await this.#reduce(segment, signals)) ?? segment, standing);
        if (!isShort()) return;
        await nextTurn();
      }
    });
  }

  /** Oldest first, except that the segments which may hold the context of an error come after all others. */
  *#inOrderOfReducing(): Generator<Segment> {
    const spared: Segment[] = [];
    for (const segment of [...this.#parts.spool.segments]) {
      if (mayHoldContext(this.#parts, segment)) spared.push(segment);
      else yield segment;
    }
    // One may since have been joined with its neighbour.
    for (const segment of spared) if (!segment.isGone) yield segment;
  }

  /**
   * A signal that a reader is halfway through does not count. Otherwise a sink that is merely slow would have the same
   * segment rewritten again and again.
   */
  #mayHoldUnneeded(segment: Segment, signal: Signal): boolean {
    const { spool, holders } = this.#parts;
    const needsOnlySome = (reader: Holder): boolean =>
      reader.confirmedThrough(signal) >= segment.lastSeq ||
      (signal === "logs" && (reader.when !== undefined || this.#standingOf(reader, segment).includes(true)));
    return holders().all.every(needsOnlySome) && this.#head.newest[signal] > (spool.before(segment)?.lastSeq ?? 0n);
  }

  /** Whether the reader has finished with the segment's log records: with all, and with those of each severity. */
  #standingOf(reader: Holder, segment: Segment): boolean[] {
    const { lacks } = reader;
    const ends = lacks ? [(this.#parts.spool.before(segment)?.lastSeq ?? 0n) + 1n, segment.lastSeq] : [];
    const severities = lacks ? [0, this.#parts.options.protectedSeverity, HIGHEST_SEVERITY] : [];
    return [
      reader.confirmedThrough("logs") >= segment.lastSeq,
      ...severities.map(
        (severity) => severity <= segment.highestSeverity && !ends.some((seq) => lacks?.(seq, severity)),
      ),
    ];
  }

  /** Returns the segment that has taken its place, if one has. */
  async #reduce(segment: Segment, signals: Signal[]): Promise<Segment | undefined> {
    const { spool, space, holders, options, isOpen } = this.#parts;
    // The readers move on meanwhile, and the survey and the rewrite must drop the very same items.
    const readers = holders().all.map(frozen);
    const keep = (record: StoredRecord): StoredRecord | undefined =>
      signals.includes(signalOf(record.type)) ? neededPartOf(record, readers) : record;
    const records = segment.countRecords();
    const found = records ? survey(segment, keep, holders().all) : undefined;
    if (!records || !found?.dropped.length) return undefined;
    const isOutOfOrder = readers.some(({ lacks }) => lacks);
    if (isOutOfOrder && sumOf(found.dropped, "items") < found.items * LEAST_SHARE_OUT_OF_ORDER) return undefined;
    if (isOpen(segment)) this.#closeOpenSegment();
    // The positions are saved first, or after a crash the readers would count these records as lost.
    await Promise.allSettled([holders().save()]);

    const rewriting = { blocks: new BlockWriter(options, spool.id), room: space.roomForDraft, keep, records };
    return (await dropSurveyed(this.#parts, this.#retention, segment, found, rewriting))?.rewritten;
  }
}

function frozen(reader: Holder): Need {
  const through = bySignal((signal) => reader.confirmedThrough(signal));
  return { when: reader.when, lacks: reader.lacks, confirmedThrough: (signal) => through[signal] };
}
