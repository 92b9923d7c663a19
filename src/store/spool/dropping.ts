// What eviction and reclamation share: working out what a segment is to lose, and telling the readers.
import type { Event } from "../../event/event.ts";
import { decodeLogs } from "../../otlp/decode-logs.ts";
import { severitiesIn } from "../../otlp/select.ts";
import { latestItemTime } from "../../otlp/walk.ts";
import type { Dropped, Evicting, Holder } from "../holders.ts";
import { type Sequence, type StoredRecord, signalOf } from "../record.ts";
import type { SpoolParts } from "./parts.ts";
import type { Retention } from "./retention.ts";
import type { Rewriting } from "./rewrite.ts";
import type { Segment } from "./segment.ts";

/** A rewritten segment is joined to the one before it if that is smaller than this, since even a tiny file takes a page. */
const JOIN_BELOW_BYTES = 16 * 1024;

const scratch = Buffer.allocUnsafeSlow(128 * 1024);
const inScratch = (length: number): Buffer =>
  length <= scratch.length ? scratch.subarray(0, length) : Buffer.allocUnsafe(length);

/** What a segment would lose. */
export interface Survey {
  dropped: Dropped[];
  /** How many it has now. */
  items: number;
  keepsAny: boolean;
  /** Each reader that would have skipped some of it, or reads some of it ahead, has a list of its own. */
  selective: Map<Holder, Evicting>;
}

/**
 * Rewrites the segment, joined to the one before it if that is small, or deletes it if it keeps nothing.
 * Returns undefined, having dropped nothing, if there was no room for the draft.
 */
export async function dropSurveyed(
  { spool, holders }: SpoolParts,
  retention: Retention,
  segment: Segment,
  { dropped, keepsAny, selective }: Survey,
  rewriting: Rewriting,
): Promise<{ rewritten?: Segment; joined?: Segment } | undefined> {
  // A reader that met the gap before it was told would count even its unwanted items as lost.
  const tellReaders = (): void => {
    for (const reader of holders().all) reader.writeOff(selective.get(reader)?.dropped ?? dropped);
  };
  await retention.announceEviction(segment);
  try {
    // Once the records are gone, only this could show after a crash that a reader did not want them.
    for (const [reader, evicting] of selective) reader.expectEviction(evicting);
    if (selective.size > 0) await Promise.allSettled([holders().save()]);
    const join = keepsAny ? joinFor(spool.before(segment), segment, rewriting) : undefined;
    const how = { ...(join?.rewriting ?? rewriting), replaced: tellReaders };
    const rewritten = keepsAny ? await retention.rewrite(join ? [join.before, segment] : [segment], how) : undefined;
    if (keepsAny && !rewritten) return undefined;
    if (!keepsAny) await retention.delete(segment).then(tellReaders);
    // No position is saved before this sync, or a power cut could bring back records that have been counted as gone.
    await spool.files.syncDirectory(spool.directory);
    return { rewritten, joined: join?.before };
  } finally {
    for (const reader of selective.keys()) reader.expectEviction(undefined);
  }
}

/**
 * How to rewrite the segment as one with the one before it. Undefined if they must stay apart, which is when:
 * - The one before is not small, or would take much of the room for the draft.
 * - Part of it is damaged or was written by another program, which a rewrite would drop uncounted.
 * - They overlap, as they do after a crash in the middle of a join.
 */
function joinFor(
  before: Segment | undefined,
  segment: Segment,
  { keep, records, ...rest }: Rewriting,
): { before: Segment; rewriting: Rewriting } | undefined {
  if (!before || before.size >= Math.min(JOIN_BELOW_BYTES, rest.room / 4)) return undefined;
  const [recordsBefore, first, { lastSeq }] = [before.countRecords(), segment.blockAt(0), before];
  if (!recordsBefore || first?.kind !== "block" || first.baseSeq <= lastSeq) return undefined;
  const rewriting: Rewriting = {
    ...rest,
    // The survey has not seen the segment before, so that one must lose nothing.
    keep: (record) => (record.seq <= lastSeq ? record : keep(record)),
    records: records === undefined ? undefined : records + recordsBefore,
  };
  return { before, rewriting };
}

/** Sorts the items that are to be dropped as one reader does: by its bands, and by whether its `when` wants them. */
class ReadersCount {
  readonly #reader: Holder;
  readonly #counts = new Map<Sequence, Required<Pick<Dropped, "unwanted" | "inBands">>>();
  #witness: Evicting["witness"] | undefined;
  #hasFailed = false;

  constructor(reader: Holder) {
    this.#reader = reader;
  }

  /** `kept` is the part of the record that stays. */
  add(record: StoredRecord, kept: StoredRecord | undefined): void {
    const { seq, items, type, flaw } = record;
    const { when, bands } = this.#reader;
    if (signalOf(type) !== "logs" || seq <= this.#reader.after("logs")) return;
    this.#witness ??= { seq, items };
    if (flaw) return;
    const counts = { unwanted: 0, inBands: bands.map(() => ({ items: 0, unwanted: 0 })) };
    const count = ({ payload }: StoredRecord, sign: number): void => {
      const isUnwanted = when ? Array.from(decodeLogs(payload), (event) => this.#isUnwanted(event)) : [];
      for (const [index, severity] of severitiesIn(payload).entries()) {
        const unwanted = isUnwanted[index] ? sign : 0;
        const inBand = counts.inBands[bands.findIndex((band) => band.covers(seq, severity))];
        counts.unwanted += unwanted;
        if (inBand) Object.assign(inBand, { items: inBand.items + sign, unwanted: inBand.unwanted + unwanted });
      }
    };
    count(record, 1);
    if (kept) count(kept, -1);
    if (counts.unwanted > 0 || counts.inBands.some((each) => each.items > 0)) this.#counts.set(seq, counts);
  }

  /** Undefined if they are all alike to the reader. */
  among(all: Dropped[]): Evicting | undefined {
    const dropped = all.map((each) => ({ ...each, ...this.#counts.get(each.seq) }));
    return this.#witness && this.#counts.size > 0 ? { dropped, witness: this.#witness } : undefined;
  }

  #isUnwanted(event: Event): boolean {
    try {
      return !this.#hasFailed && this.#reader.when?.(event) === false;
    } catch {
      // A regular expression ran out of time. The rest counts as wanted, so that making room is not held up.
      this.#hasFailed = true;
      return false;
    }
  }
}

export function survey(segment: Segment, keep: Rewriting["keep"], readers: readonly Holder[]): Survey {
  const dropped: Dropped[] = [];
  const sorting = readers.filter(({ when, bands }) => when || bands.length > 0);
  const counters = new Map(sorting.map((reader) => [reader, new ReadersCount(reader)]));
  let [allItems, keepsAny] = [0, false];
  for (const found of segment.contents(inScratch)) {
    for (const record of found.kind === "records" ? found.records : []) {
      const { type, seq, time, payload, itemsBefore } = record;
      const kept = keep(record);
      const items = record.items - (kept?.items ?? 0);
      allItems += record.items;
      keepsAny ||= items < record.items;
      if (items === 0) continue;
      // A record's time is that of its first item. That is close enough, except at the very end of the lost span.
      const isLast = seq === segment.lastSeq && !record.flaw;
      const to = isLast ? latestItemTime(signalOf(type), payload, time) : time;
      dropped.push({ signal: signalOf(type), seq, items, from: time, to, isCounted: itemsBefore !== undefined });
      for (const counter of counters.values()) counter.add(record, kept);
    }
  }
  const selective = new Map<Holder, Evicting>();
  for (const [reader, counter] of counters) {
    const evicting = counter.among(dropped);
    if (evicting) selective.set(reader, evicting);
  }
  return { dropped, items: allItems, keepsAny, selective };
}
