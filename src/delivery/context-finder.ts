import type { Condition } from "../event/condition.ts";
import { type Event, timeOf } from "../event/event.ts";
import { effectiveSeverity } from "../event/severity.ts";
import { type ContextLimits, reachOf } from "../ledger/recalls.ts";
import type { Repair } from "../query/clock-repair.ts";
import { logsBetween, Search } from "../query/search.ts";
import type { Head } from "../store/head.ts";
import { type Arrival, arrivedWithin, laterOf, type Sequence, type StoredRecord } from "../store/record.ts";
import { firstRecordOf, type RecordStream } from "../store/store.ts";
import { nanosecondsOf } from "../system/clock.ts";
import { type Hole, holeBetween, type Place, placeAfter } from "./context-holes.ts";

/** Beyond this many remembered lines, those of the service that has been quiet longest are forgotten. */
const MAX_LINES = 50_000;

/** For each stored record, the indexes of some of its items. */
export type Lines = Map<Sequence, Set<number>>;

/** The context of all the errors in one record. */
export interface Context {
  lines: Lines;
  /** The spool has dropped lines that may have been part of it. */
  mayBeIncomplete: boolean;
}

export interface RecallParts {
  stream: RecordStream;
  /** Whether the sink's `when` passes this log record over. */
  isPassedOver: Condition;
  /** A log record of at least this severity is an error. */
  errorSeverity: number;
  repair: Repair | undefined;
}

interface Line {
  seq: Sequence;
  index: number;
  time: bigint;
  arrival: Arrival | undefined;
}

/**
 * Finds the context of errors: the last lines of the same host and service that were passed over since its previous
 * error. No line is thus the context of two errors, and which lines were sent can be worked out again from the store.
 * If it is asked in order, it decodes each record once at most, and only those that were stored just before an error.
 */
export class ContextFinder {
  readonly #parts: RecallParts;
  readonly #limits: ContextLimits;
  readonly #everything: Search;
  /** The lines of each service since its last error, in the records up to `#readThrough`. */
  readonly #recent = new Map<string, Line[]>();
  #recentCount = 0;
  #readThrough: Sequence = 0n;
  #latest: { of: Sequence; context: Context } | undefined;
  /** What the spool had dropped when the lines were read. A later drop moves the lines that stay to other indexes. */
  #dropped: Head["droppedContext"];
  /** The last hole that it has passed, and the services that have had an error since, whose context begins after it. */
  #hole: (Hole & { unaffected: Set<string> }) | undefined;
  #place: Place = { seq: 0n, items: 0 };

  constructor(parts: RecallParts, limits: ContextLimits) {
    this.#parts = parts;
    this.#limits = limits;
    this.#everything = new Search({}, parts.repair);
  }

  async contextOf(record: StoredRecord): Promise<Context> {
    const { stream, errorSeverity } = this.#parts;
    if (record.severity < errorSeverity) return { lines: new Map(), mayBeIncomplete: false };
    const isCurrent = this.#dropped === stream.head.droppedContext;
    if (isCurrent && this.#latest?.of === record.seq) return this.#latest.context;
    if (!isCurrent || record.seq <= this.#readThrough) this.#startOver();
    const start = this.#startFor(record);
    if (this.#dropped && start > this.#place.seq) this.#place = { seq: start, items: stream.itemsThrough(start).logs };
    for await (const earlier of logsBetween(stream, start, record.seq - 1n)) {
      this.#advanceTo(earlier);
      if (this.#isInReach(earlier.arrival, record)) this.#read(earlier);
    }
    this.#advanceTo(record);
    if (await this.#mayBeThinned(record))
      this.#hole = { before: record.seq + 1n, arrival: record.arrival, unaffected: new Set() };
    this.#latest = { of: record.seq, context: this.#read(record) };
    return this.#latest.context;
  }

  #startOver(): void {
    for (const service of this.#recent.keys()) this.#forget(service);
    this.#readThrough = 0n;
    this.#dropped = this.#parts.stream.head.droppedContext;
    this.#hole = undefined;
    this.#place = { seq: 0n, items: 0 };
  }

  #advanceTo(record: StoredRecord): void {
    const hole = holeBetween(this.#parts.stream.head, this.#place, record);
    if (hole) this.#hole = { ...hole, unaffected: new Set() };
    this.#place = placeAfter(record);
  }

  /** Items that were dropped out of a record show only in the running count of the next. */
  async #mayBeThinned(record: StoredRecord): Promise<boolean> {
    const { stream } = this.#parts;
    if (record.seq > (this.#dropped?.through ?? 0n)) return false;
    const next = (await logsBetween(stream, record.seq, stream.head.last).next()).value;
    return (next?.itemsBefore ?? stream.head.totals.logs) > placeAfter(record).items;
  }

  /** Whether the last hole lies where this service's error would have found some of its `lines`. */
  #isCutByHole(service: string, lines: Line[], error: StoredRecord): boolean {
    const hole = this.#hole;
    if (!hole || !this.#isInReach(hole.arrival, error) || hole.unaffected.has(service)) return false;
    hole.unaffected.add(service);
    return lines.filter(({ seq }) => seq >= hole.before).length < this.#limits.maxLines;
  }

  /** Steps back, twice as far each time, to a record that is too old to hold context. */
  #startFor(record: StoredRecord): Sequence {
    let start = record.seq - 1n;
    for (let step = 16n; start > this.#readThrough; step *= 2n) {
      start = laterOf(start - step, this.#readThrough);
      if (!this.#isInReach(firstRecordOf(this.#parts.stream.read(start))?.arrival, record)) break;
    }
    return start;
  }

  #isInReach(arrival: Arrival | undefined, error: StoredRecord): boolean {
    return arrivedWithin(reachOf(this.#limits), arrival, error.arrival);
  }

  /** Remembers the record's lines, and returns the context of its errors. */
  #read(record: StoredRecord): Context {
    const { isPassedOver, errorSeverity } = this.#parts;
    const { seq, arrival } = record;
    const context: Context = { lines: new Map(), mayBeIncomplete: false };
    for (const [index, event] of this.#everything.in(record)) {
      if (isPassedOver(event)) this.#remember(serviceOf(event), { seq, index, time: timeOf(event), arrival });
      else if (effectiveSeverity(event) >= errorSeverity) {
        const since = timeOf(event) - nanosecondsOf(this.#limits.beforeMs);
        const lines = this.#forget(serviceOf(event));
        if (this.#isCutByHole(serviceOf(event), lines, record)) context.mayBeIncomplete = true;
        for (const line of lines)
          if (line.time >= since && this.#isInReach(line.arrival, record)) addLine(context.lines, line.seq, line.index);
      }
    }
    this.#readThrough = seq;
    return context;
  }

  #remember(service: string, line: Line): void {
    const lines = this.#forget(service);
    if (lines.push(line) > this.#limits.maxLines) lines.shift();
    this.#recent.set(service, lines);
    this.#recentCount += lines.length;
    if (this.#recentCount > MAX_LINES) this.#forget(this.#recent.keys().next().value as string);
  }

  #forget(service: string): Line[] {
    const lines = this.#recent.get(service) ?? [];
    this.#recent.delete(service);
    this.#recentCount -= lines.length;
    return lines;
  }
}

export function addLine(lines: Lines, seq: Sequence, index: number): void {
  lines.set(seq, (lines.get(seq) ?? new Set<number>()).add(index));
}

/** Lines that name no service, as those of a tailed file may not, are told apart by their tag. */
function serviceOf({ host, service, tag }: Event): string {
  return `${host}\0${service ?? tag}`;
}
