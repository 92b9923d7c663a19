// Makes room under `file.on-full: drop-oldest`. The oldest segments are first thinned, which means rewritten with only
// their severe log records. Then the errors of whoever fills the spool go, and only then whole thinned segments.

import { selectItems, severityIn } from "../../otlp/select.ts";
import { SummedWarning } from "../../system/log.ts";
import { counted } from "../../system/text.ts";
import { BlockWriter } from "../format/block-writer.ts";
import { confirmedByAll, confirmedByConfigured, sumOf } from "../holders.ts";
import { type StoredRecord, signalOf } from "../record.ts";
import { dropSurveyed, survey } from "./dropping.ts";
import { FairShare } from "./fair-share.ts";
import type { SpoolParts } from "./parts.ts";
import type { Retention } from "./retention.ts";
import type { Segment } from "./segment.ts";

export class Eviction {
  readonly #parts: SpoolParts;
  readonly #retention: Retention;
  readonly #closeOpenSegment: () => void;
  readonly #blocks: BlockWriter;
  readonly #drops: SummedWarning;
  readonly #fairShare = new FairShare();
  /**
   * For a segment that could not be thinned, the room that was too little. Infinity for one that is thinned already.
   */
  readonly #roomNeeded = new WeakMap<Segment, number>();

  constructor(parts: SpoolParts, retention: Retention, closeOpenSegment: () => void) {
    const describe = (items: number): string => `the spool is full; dropped ${counted(items, "item")} to make room`;
    this.#parts = parts;
    this.#retention = retention;
    this.#closeOpenSegment = closeOpenSegment;
    this.#blocks = new BlockWriter(parts.options, parts.spool.id);
    this.#drops = new SummedWarning(parts.log, describe);
  }

  makeRoom(isShort: () => boolean): Promise<void> {
    const { spool, space } = this.#parts;
    return this.#retention.withLock(async () => {
      // A cap that was just lowered leaves no room for a draft. The draft may then pass the cap, so the errors survive.
      const wasOverCap = space.isOverCap;
      while (spool.segments.length > 0 && isShort()) {
        const room = wasOverCap ? space.freeOnDisk : space.roomForDraft;
        const thinnable = spool.segments.find(
          (each) => (this.#roomNeeded.get(each) ?? Number.NEGATIVE_INFINITY) < room,
        );
        if (thinnable) await this.#reduce(thinnable, room, (record) => this.#severePartOf(record));
        else await this.#dropErrors(room);
      }
    });
  }

  /** This applies under both values of `file.on-full`, so that a removed sink never blocks the configured ones. */
  async dropWhatOnlyRemovedReadersLack(isShort: () => boolean): Promise<void> {
    const { spool, holders } = this.#parts;
    const through = confirmedByConfigured(holders().all) ?? 0n;
    if (through <= (confirmedByAll(holders().all) ?? 0n)) return;
    // The positions are saved first, or after a crash the configured readers would count these records as lost.
    await this.#retention.saveAndTrim();
    await this.#retention.withLock(async () => {
      for (let [oldest] = spool.segments; oldest && oldest.lastSeq <= through && isShort(); [oldest] = spool.segments)
        await this.#reduce(oldest, 0, () => undefined);
    });
  }

  async #dropErrors(room: number): Promise<void> {
    const segments = [...this.#parts.spool.segments];
    // If there is no room to thin any, deleting the first unthinned segment frees the most room for the fewest errors.
    const unthinned = segments.find((each) => !this.#isThin(each));
    const flood = unthinned ? undefined : await this.#fairShare.oldestFlood(segments);
    if (flood) await this.#reduce(flood.segment, room, flood.restOf);
    else await this.#reduce(unthinned ?? (segments[0] as Segment), room, () => undefined);
  }

  #isThin(segment: Segment): boolean {
    return this.#roomNeeded.get(segment) === Number.POSITIVE_INFINITY;
  }

  #severePartOf(record: StoredRecord): StoredRecord | undefined {
    const { protectedSeverity } = this.#parts.options;
    const { type, time, severity, arrival, seq, itemsBefore } = record;
    if (signalOf(type) !== "logs" || severity < protectedSeverity || itemsBefore === undefined) return undefined;
    let items = 0;
    const payload = selectItems(record.payload, (_, item) => severityIn(item) >= protectedSeverity && ++items > 0);
    return items > 0 ? { type, time, payload, items, severity, arrival, seq, itemsBefore } : undefined;
  }

  async #reduce(
    segment: Segment,
    room: number,
    partOf: (record: StoredRecord) => StoredRecord | undefined,
  ): Promise<void> {
    const { holders, isOpen } = this.#parts;
    const confirmed = confirmedByAll(holders().all) ?? 0n;
    const keep = (record: StoredRecord) => (record.seq > confirmed ? partOf(record) : undefined);
    const found = survey(segment, keep, holders().all);
    const { dropped, keepsAny } = found;
    if (isOpen(segment)) this.#closeOpenSegment();
    if (keepsAny && dropped.length === 0) return void this.#roomNeeded.set(segment, Number.POSITIVE_INFINITY);

    const done = await dropSurveyed(this.#parts, this.#retention, segment, found, { blocks: this.#blocks, room, keep });
    if (!done) return void this.#roomNeeded.set(segment, room);
    // A neighbour that was joined to it unthinned has yet to be thinned.
    if (done.rewritten && (!done.joined || this.#isThin(done.joined)))
      this.#roomNeeded.set(done.rewritten, Number.POSITIVE_INFINITY);
    this.#drops.add(sumOf(dropped, "items"));
  }
}
