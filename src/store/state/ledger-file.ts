import { basename } from "node:path";
import { Ledger, type LedgerEntries } from "../../ledger/ledger.ts";
import type { Loss } from "../../ledger/loss.ts";
import { timestampOf } from "../../ledger/recency.ts";
import type { BySignal } from "../../otlp/signal.ts";
import { systemClock } from "../../system/clock.ts";
import { codeOf } from "../../system/errors.ts";
import type { Log } from "../../system/log.ts";
import type { Head } from "../head.ts";
import { type Arrival, laterOf, type Sequence } from "../record.ts";
import type { Segment } from "../spool/segment.ts";
import type { Spool } from "../spool/spool.ts";
import { SlotFile } from "./slot-file.ts";
import type { Reservation } from "./stream-state.ts";

/** Start-up recounts at most this much, so that its time does not grow with the backlog even if the file is ruined. */
const MAX_RECOUNTED_BYTES = 16 * 1024 * 1024;

/** The history of boots and losses may take the ledger to two pages, and no further. */
const MAX_BYTES_WITH_HISTORY = 8000;

const RUINED_END = "the last block that was stored before a crash is damaged";

interface Saved extends LedgerEntries {
  /**
   * The inputs' `accepted` counts include the records up to here. Later ones are recounted from the blocks' headers.
   */
  through: string;
  evictedThrough: string;
  droppedContext?: { through: string; arrival?: Omit<Arrival, "bootId"> & { bootId: string } };
  /** Where the spool ended at the save, and its running counts there. Earlier releases left it out. */
  end?: { spool?: number; segment: number; offset: number; totals: BySignal<number> };
}

/** What the saved ledger knows of the end of the stream. */
export interface SavedEnd {
  totals: BySignal<number> | undefined;
  /** Whether the items of a block at this place are accounted for: in the running counts, or as a gap. */
  covers(segment: Segment, offset: number): boolean;
}

/** Undefined if there is no ledger, or it was left by another spool. */
export function savedEndOf(spool: Spool, reservation: Reservation): SavedEnd | undefined {
  const { through, end } = loadIfReadable(spool) ?? {};
  if (through === undefined || BigInt(through) > reservation.last || (end && end.spool !== spool.id)) return undefined;
  const isNothingWrittenSince = BigInt(through) === reservation.last;
  return {
    totals: end?.totals,
    covers: ({ number }, offset) =>
      isNothingWrittenSince ||
      (end !== undefined && (number === end.segment ? offset < end.offset : number < end.segment)),
  };
}

function loadIfReadable(spool: Spool): Saved | undefined {
  try {
    return new SlotFile<Saved>(spool.files, spool.sidecar("ledger")).load();
  } catch {
    return undefined;
  }
}

/** A ledger that cannot be read is taken for empty, so that the records still can be. */
export function savedLedgerOf(spool: Spool): Ledger {
  return new Ledger(loadIfReadable(spool));
}

export function savedBootsOf(spool: Spool): LedgerEntries["boots"] {
  return savedLedgerOf(spool).boots;
}

/** Leaves out the oldest of the history, for as long as there is any and the JSON is too long. */
function cutToFit(saved: Saved, maxBytes: number): Saved {
  const [boots, incidents] = [[...saved.boots], [...(saved.incidents ?? [])]];
  const cut = { ...saved, boots, incidents };
  while (Buffer.byteLength(JSON.stringify(cut)) > maxBytes) {
    // Records need the steps of the clock, so a boot that has any stays, as does the present one.
    const spare = boots.findLastIndex((boot, age) => age > 0 && boot.earlier.length === 0);
    if (spare > incidents.length) boots.splice(spare, 1);
    else if (!incidents.pop()) break;
  }
  return cut;
}

/** `bar.ledger`. It is saved before any segment goes, so what was accepted adds up after any crash. */
export class LedgerFile {
  readonly ledger: Ledger;
  isUnsaved = true;
  /** The gap that start-up has counted at the end of the spool, until someone takes it to tell the destinations. */
  readonly untold: Loss[] = [];
  readonly #file: SlotFile<Saved>;
  readonly #spool: Spool;
  readonly #head: Head;
  #savedText: string;

  constructor({ spool, head, uncountedIn }: { spool: Spool; head: Head; uncountedIn?: Segment }, log: Log) {
    this.#spool = spool;
    this.#file = new SlotFile(spool.files, spool.sidecar("ledger"));
    this.#head = head;
    const found = this.#file.load();
    this.#savedText = JSON.stringify({ ...found, end: undefined });
    // A ledger that is ahead of the stream was left by an earlier spool, so it is ignored.
    const saved =
      found && BigInt(found.through) <= head.last && new Ledger(found).accepted <= head.items ? found : undefined;
    if (!saved && spool.files.stat(this.#file.path) !== undefined)
      log.warn(`${this.#file.path} is ruined; the inputs' counts are rebuilt from the spool`);
    this.ledger = new Ledger(saved ?? { inputs: [], boots: found?.boots ?? [], incidents: found?.incidents });
    head.evictedThrough = laterOf(head.evictedThrough, BigInt(saved?.evictedThrough ?? 0));
    if (saved?.droppedContext) {
      const { through, arrival } = saved.droppedContext;
      head.droppedContext = {
        through: BigInt(through),
        arrival: arrival && { ...arrival, bootId: BigInt(arrival.bootId) },
      };
    }
    this.#countAfter(BigInt(saved?.through ?? 0), spool);
    if (!uncountedIn) return;
    // The count is saved in one piece with the `end` that covers the block, so the gap is counted exactly once.
    const gap = { noun: "record", why: RUINED_END, items: 1, gap: { source: basename(uncountedIn.path), bytes: 0 } };
    const now = timestampOf(systemClock());
    this.ledger.countSpoolGap(gap, now);
    this.ledger.noteLoss(gap, now);
    this.untold.push(gap);
  }

  /** If someone else has deleted or replaced the file, the next save writes it anew. Returns whether they have. */
  checkFile(): boolean {
    if (!this.#file.noticeTampering()) return false;
    this.#savedText = "";
    this.isUnsaved = true;
    return true;
  }

  /** One call at a time. */
  async save(): Promise<void> {
    if (!this.isUnsaved) return;
    this.isUnsaved = false;
    if (JSON.stringify(this.#present()) === this.#savedText) return;
    this.ledger.stamp();
    const text = JSON.stringify(this.#present());
    try {
      await this.#write({ ...JSON.parse(text), end: this.#end() });
      this.#savedText = text;
    } catch (error) {
      this.isUnsaved = true;
      throw error;
    }
  }

  /** It goes along with every save, but a change in it alone is not worth one. */
  #end(): Saved["end"] {
    const { number = -1, size = 0 } = this.#spool.segments.at(-1) ?? {};
    return { spool: this.#spool.id, segment: number, offset: size, totals: { ...this.#head.totals } };
  }

  #present(): Saved {
    const { inputs, boots, incidents } = this.ledger;
    const { last, evictedThrough, droppedContext: dropped } = this.#head;
    const arrival = dropped?.arrival && { ...dropped.arrival, bootId: `${dropped.arrival.bootId}` };
    const droppedContext = dropped && { through: `${dropped.through}`, arrival };
    return {
      through: `${last}`,
      evictedThrough: `${evictedThrough}`,
      droppedContext,
      inputs: [...inputs],
      boots,
      incidents,
    };
  }

  /** On a full disk the file cannot grow, and the history then gives way to the counts. */
  async #write(saved: Saved): Promise<void> {
    const whole = cutToFit(saved, Math.max(MAX_BYTES_WITH_HISTORY, this.#file.capacity));
    try {
      await this.#file.save(whole);
    } catch (error) {
      if (codeOf(error) !== "ENOSPC" && codeOf(error) !== "EDQUOT") throw error;
      await this.#file.save(cutToFit(whole, this.#file.capacity));
    }
  }

  #countAfter(through: Sequence, spool: Spool): void {
    if (this.ledger.accepted === this.#head.items) return;
    let bytes = 0;
    const before = spool.segments.findLastIndex((segment) => {
      bytes += segment.size;
      return (segment.lastSeq > 0n && segment.lastSeq <= through) || bytes - segment.size > MAX_RECOUNTED_BYTES;
    });
    let counted = through;
    for (const segment of spool.segments.slice(before + 1)) {
      const start = Math.max(segment.seek(through), segment.size - MAX_RECOUNTED_BYTES);
      for (let block = segment.blockAt(start); block; block = segment.blockAt(block.end)) {
        if (block.kind !== "block" || !block.extension || block.baseSeq <= counted) continue;
        counted = block.baseSeq;
        const { runs, items } = block.extension;
        const arrivals = runs.flatMap(({ records, arrival }) => Array(records).fill(arrival));
        this.ledger.countAccepted(items.map((count, index) => ({ items: count, arrival: arrivals[index] })));
      }
    }
  }
}
