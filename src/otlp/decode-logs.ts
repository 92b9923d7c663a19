import { type Event, type Fields, MALFORMED, newEvent, RESOURCE_KEYS } from "../event/event.ts";
import { MAX_ELEMENTS } from "../event/json.ts";
import { ByteReader, ByteWriter } from "../system/bytes.ts";
import { isDenseRecord, isDenseResource } from "./density.ts";
import { LOG_RECORD } from "./encode-logs.ts";
import { childOf, childrenOf, DELIMITED, skipValue, tag } from "./protobuf.ts";
import { readAttribute, readAttributes, readValue } from "./values.ts";

const FIRST = tag(1, DELIMITED);
const SECOND = tag(2, DELIMITED);

/** Says whether to decode the next log record, which lies between these offsets of the request. */
export type Sieve = (start: number, end: number) => boolean;

/**
 * The events of a logs request that `summarize` has accepted. Encoded again, they are as they were, unless the request
 * `isTooDense`. A dense log record or resource would take too much memory, so it is given as its bytes.
 */
export function* decodeLogs(request: Buffer, isWanted?: Sieve): Generator<Event> {
  for (const group of childrenOf(request, 1)) {
    const resource = childOf(group, 1);
    const origin = eventOfResource(
      isDenseResource(resource)
        ? new Map([[MALFORMED, Buffer.from(resource)]])
        : readAttributes(new ByteReader(resource)),
    );
    const around = { group: fieldsExcept(group, FIRST, SECOND), resource: fieldsExcept(resource, FIRST) };
    for (const scope of childrenOf(group, 2)) {
      origin.envelope = { group: around.group, resource: around.resource, scope: fieldsExcept(scope, SECOND) };
      const base = scope.byteOffset - request.byteOffset;
      for (const reader = new ByteReader(scope); !reader.done; ) {
        const found = reader.varint();
        if (found !== SECOND) skipValue(reader, found & 7);
        else {
          const start = reader.skip(reader.varint());
          if (isWanted?.(base + start, base + reader.offset) === false) continue;
          yield isDenseRecord(scope, start, reader.offset)
            ? readDenseRecord(scope.subarray(start, reader.offset), origin)
            : readRecord(new ByteReader(scope, start, reader.offset), origin);
        }
      }
    }
  }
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

function readRecord(reader: ByteReader, origin: Event): Event {
  const event = newEvent(null, origin);
  let others: ByteWriter | undefined;
  while (!reader.done) {
    const start = reader.offset;
    const found = reader.varint();
    if (found === LOG_RECORD.attribute) readAttribute(reader.nested(), event.fields);
    else if (found === LOG_RECORD.body) event.message = readValue(reader.nested());
    else if (found === LOG_RECORD.time) event.time = reader.uint64();
    else if (found === LOG_RECORD.observedTime) event.observedTime = reader.uint64();
    else if (found === LOG_RECORD.severityNumber) event.severity = Number(BigInt.asIntN(32, reader.bigVarint()));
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

function readDenseRecord(record: Buffer, origin: Event): Event {
  const event = readRecord(new ByteReader(fieldsExcept(record, LOG_RECORD.body, LOG_RECORD.attribute)), origin);
  event.message = Buffer.from(record);
  event.fields.set(MALFORMED, `the log record has more than ${MAX_ELEMENTS} elements`);
  return event;
}
