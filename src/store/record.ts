import type { Signal } from "../otlp/signal.ts";

/** From 1, rising, never reused within a stream. A gap alone is not a loss. */
export type Sequence = bigint;

/** In the order of their codes on disk and on the wire, which start at 1. */
const RECORD_TYPES = ["logs", "metrics", "traces", "events"] as const;

export type RecordType = (typeof RECORD_TYPES)[number];

export function typeCode(type: RecordType): number {
  return RECORD_TYPES.indexOf(type) + 1;
}

export function typeOfCode(code: number): RecordType | undefined {
  return RECORD_TYPES[code - 1];
}

export function signalOf(type: RecordType): Signal {
  return type === "events" ? "logs" : type;
}

/** How a record reached this device. */
export interface Arrival {
  input: string;
  /** It came from another host, so its times are not of our clock. */
  remote: boolean;
  bootId: bigint;
  uptimeMs: number;
  wallMs: number;
}

export interface NewRecord {
  type: RecordType;
  /** Unix nanoseconds: the payload's first timestamp, else the time of arrival. */
  time: bigint;
  /** One OTLP export request, as protobuf. */
  payload: Buffer;
  /** The log records, metrics or spans in it. */
  items: number;
  /** No item has a higher severity number. */
  severity: number;
  /** Absent in what another program wrote. */
  arrival?: Arrival;
}

export interface SetAsideNote {
  reason: string;
  wallMs: number;
  /** The requests that it took to be sure. */
  attempts: number;
}

export interface StoredRecord extends NewRecord {
  seq: Sequence;
  /** The items of this signal that the stream held before this record. A jump measures a loss. */
  itemsBefore?: number;
  /** Why it is in a quarantine. */
  refusal?: SetAsideNote;
  /** Why its payload is not OTLP. Only another program stores such a record. */
  flaw?: string;
}

/** What confirming a record takes. */
export type RecordFacts = Pick<StoredRecord, "type" | "seq" | "time" | "items" | "itemsBefore">;

export function itemCount(records: readonly NewRecord[]): number {
  return records.reduce((sum, record) => sum + record.items, 0);
}

export function payloadBytes(records: readonly NewRecord[]): number {
  return records.reduce((sum, record) => sum + record.payload.length, 0);
}

/** How many of the leading records fit in `maxBytes`. At least one, so that a large record still moves. */
export function countFitting(records: readonly NewRecord[], maxBytes: number): number {
  let bytes = 0;
  for (const [index, { payload }] of records.entries()) {
    bytes += payload.length;
    if (bytes > maxBytes && index > 0) return index;
  }
  return records.length;
}

export function laterOf(a: Sequence, b: Sequence): Sequence {
  return a > b ? a : b;
}

export function earlierOf(a: Sequence, b: Sequence): Sequence {
  return a < b ? a : b;
}
