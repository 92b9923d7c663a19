import { type Event, type Fields, newEvent, RESOURCE_KEYS } from "../event/event.ts";
import { ByteReader } from "../system/bytes.ts";
import { LOG_RECORD } from "./encode-logs.ts";
import { childOf, childrenOf, skipValue } from "./protobuf.ts";
import { readAttribute, readAttributes, readValue } from "./values.ts";

/** The events of a logs request that `summarize` has accepted. */
export function* decodeLogs(request: Buffer): Generator<Event> {
  for (const group of childrenOf(request, 1)) {
    const template = eventOfResource(readAttributes(new ByteReader(childOf(group, 1))));
    for (const scope of childrenOf(group, 2)) {
      for (const record of childrenOf(scope, 2)) yield readRecord(new ByteReader(record), template);
    }
  }
}

/** An event that has only its origin. It takes over the map. */
export function eventOfResource(resource: Fields): Event {
  const event = newEvent();
  for (const [key, attribute] of RESOURCE_KEYS) {
    const value = resource.get(attribute);
    if (typeof value !== "string") continue;
    event[key] = value;
    resource.delete(attribute);
  }
  event.resource = resource;
  return event;
}

function readRecord(reader: ByteReader, template: Event): Event {
  const event = newEvent(null, template);
  while (!reader.done) {
    const found = reader.varint();
    if (found === LOG_RECORD.attribute) readAttribute(reader.nested(), event.fields);
    else if (found === LOG_RECORD.body) event.message = readValue(reader.nested());
    else if (found === LOG_RECORD.time) event.time = reader.uint64();
    else if (found === LOG_RECORD.observedTime) event.observedTime = reader.uint64();
    else if (found === LOG_RECORD.severityNumber) event.severity = Number(BigInt.asIntN(32, reader.bigVarint()));
    else if (found === LOG_RECORD.severityText) event.severityText = reader.text();
    else skipValue(reader, found & 7);
  }
  return event;
}
