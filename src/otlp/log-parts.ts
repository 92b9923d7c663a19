// Decodes the parts of a logs request: a resource with its envelope, and one log record.
import { type Envelope, type Event, type Fields, MALFORMED, newEvent, RESOURCE_KEYS } from "../event/event.ts";
import { MAX_ELEMENTS } from "../event/json.ts";
import { ByteReader, ByteWriter } from "../system/bytes.ts";
import { isDenseResource } from "./density.ts";
import { LOG_RECORD } from "./encode-logs.ts";
import { childOf, DELIMITED, skipValue, tag } from "./protobuf.ts";
import { readAttribute, readAttributes, readValue } from "./values.ts";

export const FIRST = tag(1, DELIMITED);
export const SECOND = tag(2, DELIMITED);

/** OTLP's ResourceLogs: a resource and its scopes. Each part is decoded once, when it is first needed. */
export class Group {
  readonly #bytes: Buffer;
  #origin: Event | undefined;
  #others: Omit<Envelope, "scope"> | undefined;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get origin(): Event {
    this.#origin ??= eventOfResource(readResource(childOf(this.#bytes, 1)));
    return this.#origin;
  }

  envelopeOf(scope: Buffer): Envelope {
    const bytes = this.#bytes;
    this.#others ??= { group: fieldsExcept(bytes, FIRST, SECOND), resource: fieldsExcept(childOf(bytes, 1), FIRST) };
    return { group: this.#others.group, resource: this.#others.resource, scope: fieldsExcept(scope, SECOND) };
  }
}

function readResource(resource: Buffer): Fields {
  if (isDenseResource(resource)) return new Map([[MALFORMED, Buffer.from(resource)]]);
  return readAttributes(new ByteReader(resource));
}

export function readSeverity(reader: ByteReader): number {
  const isOneByte = (reader.bytes[reader.offset] as number) < 0x80;
  return isOneByte ? reader.byte() : Number(BigInt.asIntN(32, reader.bigVarint()));
}

function fieldsExcept(message: Buffer, ...tags: number[]): Buffer {
  const out = new ByteWriter(64);
  for (const reader = new ByteReader(message); !reader.done; ) {
    const start = reader.offset;
    const found = reader.varint();
    skipValue(reader, found & 7);
    if (!tags.includes(found)) out.raw(message.subarray(start, reader.offset));
  }
  return out.written();
}

/** An event with only the resource's attributes set. It keeps the map, and removes the keys that have a property of their own. */
export function eventOfResource(resource: Fields): Event {
  const event = newEvent();
  for (const [key, attribute] of RESOURCE_KEYS) {
    const value = resource.get(attribute);
    if (typeof value !== "string") continue;
    event[key] = value;
    resource.delete(attribute);
  }
  if (resource.size > 0) event.resource = resource;
  return event;
}

export function readRecord(reader: ByteReader, origin: Event): Event {
  const event = newEvent(null, origin);
  let others: ByteWriter | undefined;
  while (!reader.done) {
    const start = reader.offset;
    const found = reader.varint();
    if (found === LOG_RECORD.attribute) readAttribute(reader.nested(), event.fields);
    else if (found === LOG_RECORD.body) event.message = readValue(reader.nested());
    else if (found === LOG_RECORD.time) event.time = reader.uint64();
    else if (found === LOG_RECORD.observedTime) event.observedTime = reader.uint64();
    else if (found === LOG_RECORD.severityNumber) event.severity = readSeverity(reader);
    else if (found === LOG_RECORD.severityText) event.severityText = reader.text();
    else {
      skipValue(reader, found & 7);
      others ??= new ByteWriter(64);
      others.raw(reader.bytes.subarray(start, reader.offset));
    }
  }
  if (others) event.otherFields = others.written();
  return event;
}

export function readDenseRecord(record: Buffer, origin: Event): Event {
  const event = readRecord(new ByteReader(fieldsExcept(record, LOG_RECORD.body, LOG_RECORD.attribute)), origin);
  event.message = Buffer.from(record);
  event.fields.set(MALFORMED, `the log record has more than ${MAX_ELEMENTS} elements`);
  return event;
}
