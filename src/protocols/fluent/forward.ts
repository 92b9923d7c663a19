// Fluentd's forward protocol: version 1, and the form of 2011.
import { type Event, type Fields, MALFORMED, newEvent, timeOf, type Value } from "../../event/event.ts";
import { METADATA, readFluentdRecord } from "../../event/fluentd.ts";
import { readLevel, readTime as readOwnTime } from "../../event/loggers.ts";
import { LOCAL } from "../../event/zone.ts";
import { type ByteWriter, Malformed } from "../../system/bytes.ts";
import { compressionNamed, decompress } from "../../system/compression.ts";
import { MessagePackReader, pack, packHead } from "./msgpack.ts";

const MAX_TAG_LENGTH = 1024;
const BILLION = 1_000_000_000n;

/** An extension of type 0: the seconds and the nanoseconds, 32 bits each. */
const EVENT_TIME = { head: 0xd7, type: 0, bytes: 9 };

/** By their numbers in Fluent Bit's option `fluent_signal`, where 0 is logs. */
const OTHER_SIGNALS = new Map<Value, string>([
  [1n, "metrics"],
  [2n, "traces"],
]);

export interface Request {
  tag: string;
  /** What to acknowledge it with, if the sender waits for that. */
  chunk: Value | undefined;
  /** At the first of its entries, and ending with the last. */
  entries: MessagePackReader;
  /** Its one time and record are not in an array of their own. */
  isBare: boolean;
  /** What Fluent Bit has sent in a format of its own, in place of entries. */
  otherSignal: string | undefined;
}

/** Of one whole message, in any mode. Undefined for a heartbeat, or anything else that is not an array. */
export function readRequest(message: Buffer, maxBytes: number): Request | undefined {
  const reader = new MessagePackReader(message);
  if (reader.kind !== "array") return undefined;
  let left = reader.open() - 1;
  if (left < 1 || !isRaw(reader)) throw new Malformed("a message does not start with a tag and events");
  const tag = reader.key();
  if (tag.length > MAX_TAG_LENGTH) throw new Malformed(`a tag is longer than ${MAX_TAG_LENGTH} characters`);
  const entries = new MessagePackReader(message, reader.offset);
  const mode = modeAt(new MessagePackReader(message, reader.offset), left);

  const last = mode === "flat" ? 0 : left - (mode === "message" ? 2 : 1);
  if (last < 0) throw new Malformed("a message has a time and no record");
  for (; left > last; left--) reader.passOver();
  entries.end = reader.offset;
  const ending = left > 0 ? reader.value() : undefined;
  const options = ending instanceof Map ? ending : undefined;
  if (mode === "forward") entries.open();
  const content = mode === "packed" ? unpacked(entries.raw(), options?.get("compressed"), maxBytes) : entries;
  const signal = options?.get("fluent_signal");
  // With `fluentd_compat`, Fluent Bit wraps its metrics and traces in ordinary entries.
  const isOtherSignal = signal && mode === "packed" && !content.done && content.kind !== "array";
  return {
    tag,
    chunk: options?.get("chunk"),
    entries: content,
    isBare: mode === "message",
    otherSignal: isOtherSignal ? (OTHER_SIGNALS.get(signal) ?? "signals other than logs") : undefined,
  };
}

const isRaw = ({ kind }: MessagePackReader): boolean => kind === "text" || kind === "bytes";

/** `reader` is at the first of the `left` elements after the tag. */
function modeAt(reader: MessagePackReader, left: number): "message" | "forward" | "packed" | "flat" {
  if (isRaw(reader)) return "packed";
  if (reader.kind !== "array") return "message";
  const inside = new MessagePackReader(reader.bytes, reader.offset);
  if (inside.open() === 0 || inside.kind === "array") return "forward";
  reader.passOver();
  // An entry of 2011 looks like a time with metadata, but is never followed by a map.
  return left > 1 && (reader as MessagePackReader).kind !== "array" ? "message" : "flat";
}

function unpacked(bytes: Buffer, compressed: Value | undefined, maxBytes: number): MessagePackReader {
  if (!compressed || compressed === "text") return new MessagePackReader(bytes);
  const compression = typeof compressed === "string" && compressionNamed(compressed);
  if (!compression) throw new Malformed("the option compressed must be gzip, deflate or zstd, or absent");
  return new MessagePackReader(decompress(compression, bytes, maxBytes));
}

/** The event's time is 0 if neither the entry nor its record has one. */
export function readEntry({ entries, isBare }: Request, messageKeys: readonly string[]): Event {
  if (!isBare && (entries.kind !== "array" || entries.open() !== 2))
    throw new Malformed("an entry is not a time and a record");
  const hasMetadata = entries.kind === "array";
  if (hasMetadata && entries.open() !== 2) throw new Malformed("an entry's time is not one");
  const time = readTime(entries);
  const metadata = hasMetadata ? entries.value() : undefined;
  const event = eventOfRecord(entries.value(), messageKeys);
  setTimeOfRecord(event, time);
  if (metadata instanceof Map && metadata.size > 0) event.fields.set(METADATA, metadata);
  return event;
}

/** An entry that cannot be an event is kept as its bytes, or its sender would resend its whole chunk for ever. */
export function readEntryOrBytes(request: Request, messageKeys: readonly string[]): Event {
  const { entries, isBare } = request;
  const start = entries.offset;
  try {
    return readEntry(request, messageKeys);
  } catch (error) {
    if (isBare || !(error instanceof Malformed)) throw error;
    entries.offset = start;
    entries.passOver();
    const fields = new Map([[MALFORMED, error.message]]);
    return newEvent(Buffer.from(entries.bytes.subarray(start, entries.offset)), undefined, fields);
  }
}

/** What is not a map is kept as the message. */
export function eventOfRecord(record: Value, messageKeys: readonly string[]): Event {
  if (!(record instanceof Map)) return newEvent(record);
  const event = newEvent(null, undefined, record);
  readFluentdRecord(event, messageKeys);
  readLevel(record, event);
  return event;
}

/** The sender has chosen the time that it gives beside a record, so the record's own counts only without that. */
export function setTimeOfRecord(event: Event, given: bigint | undefined): void {
  if (given) event.time = given;
  else readOwnTime(event.fields, event, { zone: LOCAL, nowMs: Date.now() });
}

function readTime(reader: MessagePackReader): bigint {
  if (reader.kind !== "extension") return timeOfSeconds(reader.value()) ?? 0n;
  const { bytes } = reader;
  const size = reader.open();
  const at = reader.skip(size);
  if (size !== EVENT_TIME.bytes || bytes[at] !== EVENT_TIME.type) return 0n;
  return BigInt(bytes.readUInt32BE(at + 1)) * BILLION + BigInt(bytes.readUInt32BE(at + 5));
}

/** From Unix seconds, as a number or as text. A double has no more than microseconds to give. */
export function timeOfSeconds(value: Value | undefined): bigint | undefined {
  const text = typeof value === "number" ? value.toFixed(6) : typeof value === "object" ? "" : String(value);
  const [, seconds, fraction = ""] = /^(\d{1,10})(?:\.(\d+))?$/.exec(text) ?? [];
  return seconds === undefined ? undefined : BigInt(seconds + fraction.padEnd(9, "0").slice(0, 9));
}

export function packEntry(out: ByteWriter, event: Event, record: Fields, wholeSeconds: boolean): void {
  const time = timeOf(event);
  const seconds = time / BILLION;
  packHead(out, "array", 2);
  if (wholeSeconds || seconds >= 2n ** 32n) pack(out, seconds);
  else {
    const at = out.byte(EVENT_TIME.head).byte(EVENT_TIME.type).reserve(8);
    out.bytes.writeUInt32BE(Number(seconds), at);
    out.bytes.writeUInt32BE(Number(time % BILLION), at + 4);
  }
  pack(out, record);
}
