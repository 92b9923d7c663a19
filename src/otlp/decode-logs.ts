import type { Envelope, Event, Glimpse, Value } from "../event/event.ts";
import { ByteReader } from "../system/bytes.ts";
import { isDenseRecord } from "./density.ts";
import { LOG_RECORD } from "./encode-logs.ts";
import { FIRST, Group, readDenseRecord, readRecord, readSeverity, SECOND } from "./log-parts.ts";
import { skipValue } from "./protobuf.ts";
import { readValue } from "./values.ts";

/**
 * The events of a logs request that `summarize` has accepted. Encoded again, they are as they were, unless the request
 * `isTooDense`. A dense log record or resource would take too much memory, so it is given as its bytes.
 */
export function* decodeLogs(request: Buffer): Generator<Event> {
  for (const cursor = new LogCursor(request); cursor.next(); ) yield cursor.event();
}

/** OTLP's ScopeLogs: a scope and its log records. The offsets are in the request. */
interface Scope {
  group: Group;
  groupEnd: number;
  start: number;
  end: number;
  envelope: Envelope | undefined;
}

/**
 * Steps over the log records of a request that `summarize` has accepted, and decodes only what it is asked for. Its
 * getters give what the current record's event would hold, for a small part of the cost of making that event.
 */
export class LogCursor implements Glimpse {
  /** Among the request's log records. */
  index = -1;
  /** Where the current one lies in the request. */
  start = 0;
  end = 0;
  readonly #reader: ByteReader;
  readonly #defaultTime: bigint;
  #scope: Scope | undefined;
  /** Where the values of the current record's fields start, or 0 for an absent field. `#locateFields` sets them. */
  #timeAt = 0;
  #observedTimeAt = 0;
  #severityAt = 0;
  #severityTextAt = 0;
  #bodyAt = 0;
  #locatedIndex = -1;

  /** A log record that does not say when it was observed gets `defaultTime`. */
  constructor(request: Buffer, defaultTime = 0n) {
    this.#reader = new ByteReader(request);
    this.#defaultTime = defaultTime;
  }

  /** False if there are no more. */
  next(): boolean {
    const reader = this.#readerAt(this.end);
    while (!this.#scope || !this.#enter(SECOND, this.#scope.end)) {
      if (this.#enterScope()) continue;
      this.start = this.end = reader.bytes.length;
      return false;
    }
    this.start = reader.offset;
    this.end = reader.end;
    this.index++;
    return true;
  }

  /** Another cursor at the same record, which moves on its own. */
  clone(): LogCursor {
    const copy = new LogCursor(this.#reader.bytes, this.#defaultTime);
    copy.#scope = this.#scope;
    copy.index = this.index;
    copy.start = this.start;
    copy.end = this.end;
    return copy;
  }

  event(): Event {
    const scope = this.#scope as Scope;
    const dense = this.#bytesIfDense();
    const { origin } = scope.group;
    const event = dense ? readDenseRecord(dense, origin) : readRecord(this.#readerAt(this.start), origin);
    scope.envelope ??= scope.group.envelopeOf(this.#reader.bytes.subarray(scope.start, scope.end));
    event.envelope = scope.envelope;
    event.observedTime ||= this.#defaultTime;
    return event;
  }

  /** Its size as OTLP, without its share of the resource. */
  get bytes(): number {
    return this.end - this.start;
  }

  get host(): string | undefined {
    return this.#scope?.group.origin.host;
  }

  get service(): string | undefined {
    return this.#scope?.group.origin.service;
  }

  get tag(): string | undefined {
    return this.#scope?.group.origin.tag;
  }

  get time(): bigint {
    this.#locateFields();
    return this.#timeAt ? this.#readerAt(this.#timeAt).uint64() : 0n;
  }

  get observedTime(): bigint {
    this.#locateFields();
    return (this.#observedTimeAt && this.#readerAt(this.#observedTimeAt).uint64()) || this.#defaultTime;
  }

  get severity(): number {
    this.#locateFields();
    return this.#severityAt && readSeverity(this.#readerAt(this.#severityAt));
  }

  get severityText(): string {
    this.#locateFields();
    return this.#severityTextAt ? this.#readerAt(this.#severityTextAt).text() : "";
  }

  get message(): Value {
    const dense = this.#bytesIfDense();
    if (dense) return Buffer.from(dense);
    this.#locateFields();
    return this.#bodyAt ? readValue(this.#readerAt(this.#bodyAt).nested()) : null;
  }

  #bytesIfDense(): Buffer | undefined {
    const { bytes } = this.#reader;
    return isDenseRecord(bytes, this.start, this.end) ? bytes.subarray(this.start, this.end) : undefined;
  }

  #readerAt(offset: number): ByteReader {
    this.#reader.offset = offset;
    this.#reader.end = this.end;
    return this.#reader;
  }

  /** Narrows the reader to the contents of the next field with this tag. If none comes before `end`, it stops there. */
  #enter(wanted: number, end: number): boolean {
    const reader = this.#reader;
    for (reader.end = end; !reader.done; ) {
      const found = reader.varint();
      if (found !== wanted) skipValue(reader, found & 7);
      else {
        const start = reader.skip(reader.varint());
        reader.end = reader.offset;
        reader.offset = start;
        return true;
      }
    }
    return false;
  }

  #enterScope(): boolean {
    const reader = this.#reader;
    let { group, groupEnd = 0 } = this.#scope ?? {};
    while (!group || !this.#enter(SECOND, groupEnd)) {
      if (!this.#enter(FIRST, reader.bytes.length)) return false;
      group = new Group(reader.bytes.subarray(reader.offset, reader.end));
      groupEnd = reader.end;
    }
    this.#scope = { group, groupEnd, start: reader.offset, end: reader.end, envelope: undefined };
    return true;
  }

  #locateFields(): void {
    if (this.#locatedIndex === this.index) return;
    this.#locatedIndex = this.index;
    this.#timeAt = this.#observedTimeAt = this.#severityAt = this.#severityTextAt = this.#bodyAt = 0;
    for (const reader = this.#readerAt(this.start); !reader.done; ) {
      const found = reader.varint();
      if (found === LOG_RECORD.time) this.#timeAt = reader.offset;
      else if (found === LOG_RECORD.observedTime) this.#observedTimeAt = reader.offset;
      else if (found === LOG_RECORD.severityNumber) this.#severityAt = reader.offset;
      else if (found === LOG_RECORD.severityText) this.#severityTextAt = reader.offset;
      else if (found === LOG_RECORD.body) this.#bodyAt = reader.offset;
      skipValue(reader, found & 7);
    }
  }
}
