/** Integers are bigint and doubles are number, so that a value keeps its OTLP type and all its bits. */
export type Value = string | bigint | number | boolean | null | Uint8Array | Value[] | Fields;

/** A Map, so that a name such as `__proto__` is only a name. */
export type Fields = Map<string, Value>;

/** One log record, as people think of it. */
export interface Event {
  /** Unix nanoseconds, or 0 if unknown. */
  time: bigint;
  observedTime: bigint;
  /** OTLP's severity number, or 0 if unknown. */
  severity: number;
  severityText: string;
  message: Value;
  host: string | undefined;
  service: string | undefined;
  tag: string | undefined;
  fields: Fields;
  /** The other resource attributes. Events share this map, so replace it rather than change it. */
  resource: ReadonlyMap<string, Value>;
  /** The configured `resource`, which is added only after the filters, for them to look names up in. It is not stored. */
  resourceDefaults?: ReadonlyMap<string, Value>;
  /** Where it starts in its source, for an input that can resume. It is not stored. */
  position: number;
  envelope: Envelope | undefined;
  /** The log record's other fields, such as its trace id, as protobuf. */
  otherFields: Uint8Array | undefined;
  /** The texts that its fields were parsed out of, newest first. Events share this list, and it is not stored. */
  extractions: readonly Extraction[];
}

/** The keys of an event that can be read from a stored log record without decoding its fields. */
export type Glimpse = Readonly<
  Pick<Event, "time" | "observedTime" | "severity" | "severityText" | "message" | "host" | "service" | "tag">
>;

/** The new value of each of these fields or keys. Undefined means that it is removed. */
export type Edits = ReadonlyMap<string, Value | undefined>;

export const NO_EDITS: Edits = new Map();

/** Gives a text that a parser has read, with the edits made where the parser found those fields. */
export type Rewriter = (text: string, edits: Edits) => string;

/** One run of a parser. */
export interface Extraction {
  /** The key or field that it read, and what that held. */
  source: string;
  text: string;
  /** What the source held afterwards: all of the text, a piece of it, or nothing. */
  kept: string | undefined;
  rewrite: Rewriter;
  /** What has been removed or replaced since. */
  edits: Edits;
}

/** The protobuf fields around a log record that an event has no key for, kept so that they can be written back. */
export interface Envelope {
  group: Uint8Array;
  resource: Uint8Array;
  scope: Uint8Array;
}

/** The event's keys that OTLP keeps in the resource. */
export const RESOURCE_KEYS = [
  ["host", "host.name"],
  ["service", "service.name"],
  ["tag", "logjet.tag"],
] as const;

/** A resource attribute, for the message of a Fluent record whose key was not `message`. */
export const MESSAGE_KEY = "logjet.message_key";

/** The field that names the file which a line came from. */
export const FILE_PATH = "log.file.path";

/** The field that says whether a container printed a line to stdout or to stderr. */
export const IO_STREAM = "log.iostream";

const NO_ATTRIBUTES: ReadonlyMap<string, Value> = new Map();
const NO_EXTRACTIONS: readonly Extraction[] = [];

/** With `origin`, it is from the same host, service and scope as that. */
export function newEvent(message: Value = null, origin?: Event, fields: Fields = new Map()): Event {
  return {
    time: 0n,
    observedTime: 0n,
    severity: 0,
    severityText: "",
    message,
    host: origin?.host,
    service: origin?.service,
    tag: origin?.tag,
    fields,
    resource: origin?.resource ?? NO_ATTRIBUTES,
    resourceDefaults: origin?.resourceDefaults,
    position: 0,
    envelope: origin?.envelope,
    otherFields: undefined,
    extractions: NO_EXTRACTIONS,
  };
}

/** When it happened, as well as we know. */
export function timeOf(event: Glimpse): bigint {
  return event.time || event.observedTime;
}

/** The key that marks what is kept as bytes because it could not be decoded. */
export const MALFORMED = "logjet.malformed";

const TRUNCATED = "logjet.truncated";

export function isTruncated(event: Event): boolean {
  return event.fields.has(TRUNCATED);
}

export function markTruncated(event: Event): Event {
  event.fields.set(TRUNCATED, true);
  return event;
}
