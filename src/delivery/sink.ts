import type { Event } from "../event/event.ts";
import type { ComponentType, Declared } from "../options/component.ts";
import type { Entries } from "../options/section.ts";
import { decodeLogs } from "../otlp/decode-logs.ts";
import type { PartialSuccess } from "../otlp/replies.ts";
import type { Signal } from "../otlp/signal.ts";
import type { Log } from "../system/log.ts";

/** Export requests of one signal. Their bytes, joined, are one valid request. */
export interface Batch {
  signal: Signal;
  payloads: Buffer[];
}

/** Of a batch of logs. */
export function eventsOf({ payloads }: Batch): Event[] {
  return payloads.flatMap((payload) => [...decodeLogs(payload)]);
}

export interface Setback {
  /** Stays the same for as long as the problem does: "503 from otel.example.com". */
  reason: string;
  /** The destination's own words, or advice. */
  detail?: string;
}

export interface Delivered {
  kind: "delivered";
  rejected?: PartialSuccess;
}

export const DELIVERED: Delivered = { kind: "delivered" };

export interface BadData extends Setback {
  kind: "bad-data";
  tooLarge?: boolean;
}

/** What became of one batch. The delivery loop acts on it; a sink never retries or sleeps. */
export type Outcome =
  | Delivered
  | BadData
  | ({ kind: "try-later"; afterMs?: number } & Setback)
  | ({ kind: "timed-out" } & Setback)
  | ({ kind: "needs-operator" } & Setback);

export interface Sink {
  readonly signals: readonly Signal[];
  /** Batches of one source and signal come one at a time. On `abort` it must give up promptly. */
  send(batch: Batch, abort: AbortSignal): Promise<Outcome>;
  close(): void | Promise<void>;
}

export interface SinkContext {
  log: Log;
}

export type SinkType = ComponentType<SinkContext, Sink>;

export function defineSink<E extends Entries>(type: Declared<SinkContext, Sink, E>): typeof type {
  return type;
}

export function describeSetback({ reason, detail }: Setback): string {
  return detail ? `${reason} (${detail})` : reason;
}
