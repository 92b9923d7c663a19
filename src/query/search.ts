// The one way by which the commands and the page find stored log records, so that they agree on what a query means.
import type { Condition } from "../event/condition.ts";
import type { Event } from "../event/event.ts";
import { bootName, conditionOfQuery, glimpseTestOf, type Query, spanTestOf } from "../event/query.ts";
import { LogCursor } from "../otlp/decode-logs.ts";
import { mayReach, type Survey, surveyLogs } from "../otlp/survey.ts";
import type { Arrival, Sequence, StoredRecord } from "../store/record.ts";
import type { RecordStream } from "../store/store.ts";
import { noteGarbage } from "../system/garbage.ts";
import { nextTurn } from "../system/waiting.ts";
import { ADDED_FIELDS, type Repair } from "./clock-repair.ts";
import { type Finder, Needle } from "./needle.ts";

/** A log record, and its place in its stored record. */
export type Found = [index: number, event: Event];

/** The log records of one stored record that a query finds. */
export interface Matches {
  /** It starts before the first log record. */
  cursor: LogCursor;
  /** Moves that cursor, or a clone of it, to the next match whose index is from `from` up to, but not including, `to`. */
  advance(cursor: LogCursor, from: number, to: number): boolean;
  eventAt(cursor: LogCursor): Event;
}

/** Finds the items of a record that a query asks for, by their corrected times. */
export class Search {
  readonly #query: Query;
  readonly #fits: ReturnType<typeof glimpseTestOf>;
  readonly #hasText: Condition | undefined;
  readonly #isInSpan: ReturnType<typeof spanTestOf>;
  readonly #repair: Repair | undefined;
  readonly #needle: Needle | undefined;
  /** Whether only a correction of its times may put the needle into a record. */
  readonly #mayBeAdded: boolean;
  /** Names that a record must contain. */
  readonly #names: Buffer[];

  constructor(query: Query, repair?: Repair) {
    const { grep, service, host, tag } = query;
    this.#query = query;
    this.#fits = glimpseTestOf(query);
    this.#hasText = grep === undefined ? undefined : conditionOfQuery({ grep });
    this.#isInSpan = spanTestOf(query);
    this.#repair = repair;
    this.#needle = grep === undefined ? undefined : Needle.of(grep);
    this.#mayBeAdded = this.#needle?.isIn(Buffer.from(ADDED_FIELDS.join("\n"))) ?? false;
    // A name with the replacement character was stored as bytes that are not UTF-8.
    this.#names = [service, host, tag].flatMap((name) => (name && !name.includes("\ufffd") ? Buffer.from(name) : []));
  }

  /** Bytes that the stored payload of every match contains, if there are any such. */
  get requiredBytes(): Buffer | undefined {
    return (this.#mayBeAdded ? undefined : this.#needle?.exactly) ?? this.#names[0];
  }

  isOfBoot(arrival: Pick<Arrival, "bootId"> | undefined): boolean {
    const { boot } = this.#query;
    return boot === undefined || (arrival !== undefined && bootName(arrival.bootId) === boot);
  }

  /** Whether the query may want any of the surveyed items, if their times are moved by `shift` nanoseconds. */
  mayWant(survey: Survey, shift = 0n): boolean {
    return (
      this.#isInSpan(survey.earliest + shift, survey.latest + shift) && mayReach(survey, this.#query.severity ?? 0)
    );
  }

  *in(stored: StoredRecord): Generator<Found> {
    const matches = this.open(stored);
    while (matches?.advance(matches.cursor, 0, Number.POSITIVE_INFINITY))
      yield [matches.cursor.index, matches.eventAt(matches.cursor)];
  }

  /** Undefined if it is plain, without decoding the record, that the query wants none of it. */
  open(stored: StoredRecord): Matches | undefined {
    if (stored.flaw !== undefined || !this.isOfBoot(stored.arrival)) return undefined;
    // The reason for a quarantine is searched as a field, but it is not in the payload.
    const needle = stored.quarantined ? undefined : this.#needle;
    if (!this.#names.every((name) => stored.payload.includes(name))) return undefined;
    if (needle && !this.#mayBeAdded && !needle.isIn(stored.payload)) return undefined;
    const record = this.#repair?.([stored])[0] ?? stored;
    const { since, until, severity } = this.#query;
    const survey = since || until || severity ? surveyLogs([record]) : undefined;
    if (survey && !this.mayWant(survey)) return undefined;
    return this.#matchesIn(record, needle?.finderIn(record.payload));
  }

  #matchesIn({ payload, time, quarantined }: StoredRecord, find: Finder | undefined): Matches {
    // The first needle at or after `searchedFrom`, and the latest event. Both are dear, and are asked for repeatedly.
    let [searchedFrom, needleAt] = [0, -1];
    let latest: Found | undefined;
    const hasNeedle = ({ start, end }: LogCursor): boolean => {
      if (!find) return true;
      if (start < searchedFrom || start > needleAt) [searchedFrom, needleAt] = [start, find(start)];
      if (needleAt < 0) needleAt = payload.length;
      return needleAt < end;
    };
    const eventAt = (cursor: LogCursor): Event => {
      if (latest?.[0] === cursor.index) return latest[1];
      const event = cursor.event();
      if (quarantined) event.fields.set("logjet.refused", quarantined.reason);
      latest = [cursor.index, event];
      return event;
    };
    const advance = (cursor: LogCursor, from: number, to: number): boolean => {
      while (cursor.index + 1 < to && cursor.next()) {
        if (cursor.index < from || !hasNeedle(cursor) || !this.#fits(cursor)) continue;
        if (!this.#hasText || this.#hasText(eventAt(cursor))) return true;
      }
      return false;
    };
    return { cursor: new LogCursor(payload, time), advance, eventAt };
  }
}

/** The stored records of logs after `after`, up to and including `through`. The event loop has a turn at each block. */
export async function* logsBetween(
  stream: RecordStream,
  after: Sequence,
  through: Sequence,
): AsyncGenerator<StoredRecord> {
  if (after >= through) return;
  const cursor = stream.read(after, "logs");
  for (let records = cursor.next(); records; records = cursor.next()) {
    for (const record of records) {
      noteGarbage(record.payload.length);
      if (record.seq <= through) yield record;
      if (record.seq >= through) return;
    }
    await nextTurn();
  }
}
