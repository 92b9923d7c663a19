import { type Event, type Fields, newEvent, RESOURCE_KEYS } from "../event/event.ts";
import { ByteReader } from "../system/bytes.ts";
import { childOf, childrenOf, DELIMITED, FIXED64, skipValue, tag, VARINT } from "./protobuf.ts";
import { readAttribute, readAttributes, readValue } from "./values.ts";

const TIME = tag(1, FIXED64);
const SEVERITY_NUMBER = tag(2, VARINT);
const SEVERITY_TEXT = tag(3, DELIMITED);
const BODY = tag(5, DELIMITED);
const ATTRIBUTE = tag(6, DELIMITED);
const OBSERVED_TIME = tag(11, FIXED64);

/** The events of a logs request that `summarize` has accepted. */
export function* decodeLogs(request: Buffer): Generator<Event> {
  for (const group of childrenOf(request, 1)) {
    const template = eventOf(readAttributes(new ByteReader(childOf(group, 1))));
    for (const scope of childrenOf(group, 2)) {
      for (const record of childrenOf(scope, 2)) yield readRecord(new ByteReader(record), template);
    }
  }
}

function eventOf(resource: Fields): Event {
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
  const event: Event = { ...template, fields: new Map() };
  while (!reader.done) {
    const found = reader.varint();
    if (found === ATTRIBUTE) readAttribute(reader.nested(), event.fields);
    else if (found === BODY) event.message = readValue(reader.nested());
    else if (found === TIME) event.time = reader.uint64();
    else if (found === OBSERVED_TIME) event.observedTime = reader.uint64();
    else if (found === SEVERITY_NUMBER) event.severity = Number(BigInt.asIntN(32, reader.bigVarint()));
    else if (found === SEVERITY_TEXT) event.severityText = reader.text();
    else skipValue(reader, found & 7);
  }
  return event;
}
