import type { Query } from "../event/query.ts";
import type { LogCursor } from "../otlp/decode-logs.ts";
import type { Survey } from "../otlp/survey.ts";
import { type Outline, outlineOfBlock, outlineOfSegment } from "../store/format/outline.ts";
import { type StoredRecord, signalOf } from "../store/record.ts";
import { type Segment, unpack } from "../store/spool/segment.ts";
import type { Spool } from "../store/spool/spool.ts";
import { addon } from "../system/addon.ts";
import { millisecondsOf, nanosecondsOf } from "../system/clock.ts";
import { type ClockHistory, STEP_MS } from "../system/clock-history.ts";
import { noteGarbage } from "../system/garbage.ts";
import { BackwardWalk, type BlockWalk, ForwardWalk, type Located } from "./block-walk.ts";
import { clockRepair } from "./clock-repair.ts";
import type { Direction, Line, LinePlace, Visit } from "./line.ts";
import { type Matches, Search } from "./search.ts";
import { clockHistoryOf } from "./stored-times.ts";

/** So few lines are garbage before the collector has to move them to the old generation, where they would pile up. */
const LINES_AT_ONCE = 64;

/** A record can hold millions of items, so only this many are reversed at a time. */
const ITEMS_AT_ONCE = 256;

/** Roughly what a decoded line takes in memory. */
const LINE_BYTES = 1024;

/**
 * Is offered the survey of some lines that the query wants, times and severities aside. If it returns true, it has all
 * that it needs of those lines, and they are not read.
 */
export type TakeSurvey = (survey: Survey) => boolean;

/** One query's way through one spool, a block at a time. It gives each line once, even where segments overlap. */
export class SpoolScan {
  readonly spool: Spool;
  readonly #query: Query;
  readonly #isForward: boolean;
  readonly #walk: BlockWalk;
  #history: ClockHistory;
  #search: Search;
  /** Holds the records of the latest block. */
  #unpacked: Buffer = Buffer.alloc(0);
  /** It is past this line. */
  #reached: Pick<LinePlace, "seq" | "index"> | undefined;

  constructor(spool: Spool, query: Query, direction: Direction, from?: LinePlace) {
    this.spool = spool;
    this.#query = query;
    this.#isForward = direction === "forward";
    this.#walk = this.#isForward
      ? new ForwardWalk(spool, from?.seq ? from.seq - 1n : 0n)
      : new BackwardWalk(spool, from && from.seq + 1n);
    this.#history = clockHistoryOf(spool);
    this.#search = new Search(query, clockRepair(this.#history));
    this.#reached = from;
  }

  /** Takes in the steps of the clock that the daemon has saved since. */
  refresh(): void {
    this.#history = clockHistoryOf(this.spool);
    this.#search = new Search(this.#query, clockRepair(this.#history));
  }

  nextBlock(): Located | undefined {
    return this.#walk.next();
  }

  /** Goes past the segment ahead, and returns it, if it is plain that its blocks need no reading. */
  passSegment(take?: TakeSurvey): Segment | undefined {
    const { since, until, severity, boot } = this.#query;
    const [mayOutlineTell, required] = [since || until || severity || boot || take, this.#search.requiredBytes];
    const segment = mayOutlineTell || required ? this.#walk.segmentAhead() : undefined;
    if (!segment) return undefined;
    const outline = mayOutlineTell ? outlineOfSegment(segment.path) : undefined;
    // An outline's arrivals are too rough to tell just how far a correction moves its times.
    const isSettled = outline && this.#shiftsIn(outline).length === 0 && !this.#mustRead(outline, take);
    if (!isSettled && !(required && addon().segmentLacks(segment.path, required))) return undefined;
    this.#walk.pass(segment);
    return segment;
  }

  /** False if the block's header shows that the query wants none of it, or if `take` has taken its survey. */
  mustRead({ header }: Located, take?: TakeSurvey): boolean {
    const outline = header.kind === "block" && outlineOfBlock(header);
    return !outline || this.#mustRead(outline, take);
  }

  #mustRead(outline: Outline, take?: TakeSurvey): boolean {
    const { survey, arrivals, first, last } = outline;
    const search = this.#search;
    if (!arrivals.some((arrival) => search.isOfBoot(arrival))) return false;
    if (!survey) return true;
    const shifts = this.#shiftsIn(outline);
    if (!search.mayWant(survey) && !shifts.some((by) => search.mayWant(survey, by))) return false;

    const { grep, service, host, tag } = this.#query;
    const isTaken =
      (grep ?? service ?? host ?? tag) === undefined &&
      (!this.#reached || (this.#isForward ? first > this.#reached.seq : last < this.#reached.seq)) &&
      arrivals.every((arrival) => search.isOfBoot(arrival)) &&
      shifts.length === 0 &&
      take?.(survey);
    if (isTaken)
      this.#reached = this.#isForward ? { seq: last, index: Number.POSITIVE_INFINITY } : { seq: first, index: 0 };
    return !isTaken;
  }

  /** The lines of the block that `nextBlock` has just given. No list is empty. */
  *linesIn(located: Located): Generator<Line[]> {
    const lines: Line[] = [];
    for (const [{ seq, arrival }, matches, from, to] of this.#matchesIn(located)) {
      for (const cursor of (this.#isForward ? forwards : backwards)(matches, from, to)) {
        const [event, place] = [matches.eventAt(cursor), { spool: this.spool.name, seq, index: cursor.index }];
        noteGarbage(LINE_BYTES);
        lines.push({ event, place, bootId: arrival?.bootId, input: arrival?.input, bytes: cursor.bytes });
        if (lines.length >= LINES_AT_ONCE) yield lines.splice(0);
      }
    }
    if (lines.length > 0) yield lines;
  }

  /** Like `linesIn`, but it decodes only what `visit` looks at. */
  visitLinesIn(located: Located, visit: Visit): void {
    for (const [{ arrival, payload }, { cursor, advance }, from, to] of this.#matchesIn(located)) {
      while (advance(cursor, from, to)) visit(cursor, arrival?.bootId);
      noteGarbage(payload.length);
    }
  }

  *#matchesIn(located: Located): Generator<[StoredRecord, Matches, from: number, to: number]> {
    const records = this.#recordsIn(located);
    for (const record of this.#isForward ? records : records.reverse()) {
      const [from, to] = this.#unreadItemsOf(record);
      if (from >= to) continue;
      this.#reached = { seq: record.seq, index: this.#isForward ? record.items : 0 };
      const matches = this.#search.open(record);
      if (matches) yield [record, matches, from, to];
    }
  }

  /** The nanoseconds by which a correction may move some of the times. */
  #shiftsIn({ arrivals, survey }: Outline): bigint[] {
    const shifts: bigint[] = [];
    for (const arrival of arrivals) {
      for (const { fromMs, toMs, byMs } of arrival ? this.#history.shiftsFor(arrival) : []) {
        const isNear =
          survey &&
          millisecondsOf(survey.latest) >= fromMs - STEP_MS &&
          millisecondsOf(survey.earliest) <= toMs + STEP_MS;
        if (byMs !== 0 && isNear) shifts.push(nanosecondsOf(byMs));
      }
    }
    return shifts;
  }

  #unreadItemsOf({ seq, items }: StoredRecord): [from: number, to: number] {
    const reached = this.#reached;
    if (reached?.seq === seq) return this.#isForward ? [reached.index + 1, items] : [0, reached.index];
    return !reached || seq > reached.seq === this.#isForward ? [0, items] : [0, 0];
  }

  #recordsIn({ segment, header }: Located): StoredRecord[] {
    let block = segment.blockAt(header.offset);
    // A block that the daemon was writing over zeros is whole on a second reading.
    if (block?.kind === "damage") block = segment.blockAt(header.offset);
    if (segment.isGone) this.#walk.retry();
    if (!block) return [];
    const found = unpack(block, (length) => {
      if (this.#unpacked.length < length) this.#unpacked = Buffer.allocUnsafeSlow(2 * length);
      return this.#unpacked.subarray(0, length);
    });
    if (found.kind === "damage") {
      this.spool.reportDamage(segment, found);
      return [];
    }
    return found.records.filter(({ type }) => signalOf(type) === "logs");
  }
}

function* forwards({ cursor, advance }: Matches, from: number, to: number): Generator<LogCursor> {
  while (advance(cursor, from, to)) yield cursor;
}

/** A record can be read only forwards. So one pass notes where each part of its matches starts, and a second reverses each. */
function* backwards({ cursor, advance }: Matches, from: number, to: number): Generator<LogCursor> {
  const starts: LogCursor[] = [];
  for (let count = 0; advance(cursor, from, to); count++) if (count % ITEMS_AT_ONCE === 0) starts.push(cursor.clone());
  let end = to;
  for (let start = starts.pop(); start; start = starts.pop()) {
    const part = [start.clone()];
    while (advance(start, from, end)) part.push(start.clone());
    end = (part[0] as LogCursor).index;
    // Each cursor keeps its decoded resource alive, so it is let go at once.
    for (let last = part.pop(); last; last = part.pop()) yield last;
  }
}
