import type { Event } from "../event/event.ts";
import { decodeLogs } from "../otlp/decode-logs.ts";
import { isTooDense } from "../otlp/density.ts";
import { LogsEncoder } from "../otlp/encode-logs.ts";
import { withMetricTimes } from "../otlp/metric-times.ts";
import { type Part, payloadBytes, signalOf } from "../store/record.ts";
import { TooLarge } from "../system/bytes.ts";
import { millisecondsOf, nanosecondsOf } from "../system/clock.ts";
import { bootTimeMs, type ClockHistory, type Correction, type Moment, STEP_MS } from "../system/clock-history.ts";

/** An input stamps a line no longer than this before its record arrives in the store. */
const STAMPED_WITHIN_MS = 5000;

/**
 * Returns the records, with a corrected copy in place of each that has timestamps from this device's wrong clock.
 * A copy also holds the original times, and can be ten times the size. Throws `TooLarge` if they would pass `maxBytes`.
 */
export type Repair = (records: Part[], maxBytes?: number) => Part[];

export function clockRepair(history: ClockHistory): Repair {
  return (records, maxBytes = Number.POSITIVE_INFINITY) => {
    history.checkForStep();
    let room = maxBytes - payloadBytes(records);
    return records.map((record) => {
      const result = repaired(record, history, record.payload.length + room);
      room -= result.payload.length - record.payload.length;
      return result;
    });
  };
}

function repaired(record: Part, history: ClockHistory, maxBytes: number): Part {
  const { arrival, type, flaw, payload, time } = record;
  const correction = arrival && signalOf(type) !== "traces" && !flaw ? history.correctionFor(arrival) : undefined;
  if (!arrival || !correction) return record;
  if (signalOf(type) === "metrics") return arrival.remote ? record : repairedMetrics(record, arrival, correction);
  // A record that arrived after the step is decoded only if its first timestamp is from before the step.
  if (correction(arrival.wallMs) === 0 && correction(millisecondsOf(time)) === 0) return record;

  // Another host's timestamps are left alone. The exception is a line that had none, which we stamped on arrival.
  const isOurs = ({ time, observedTime }: Event): boolean =>
    !arrival.remote || (time === 0n && Math.abs(arrival.wallMs - millisecondsOf(observedTime)) < STAMPED_WITHIN_MS);
  // Encoding can make a record many times larger, so it begins only once there is something to correct.
  const needsCorrecting = (): boolean => {
    for (const event of decodeLogs(payload)) if (isOurs(event) && correct(event, correction)) return true;
    return false;
  };
  if (isTooDense(payload) || !needsCorrecting()) return record;
  const encoder = new LogsEncoder();
  for (const event of decodeLogs(payload)) {
    if (isOurs(event)) correct(event, correction);
    encoder.add(event);
    if (encoder.bytes > maxBytes) throw new TooLarge();
  }
  const result = encoder.finish();
  return { ...record, payload: result.payload, time: result.time, of: { record } };
}

/**
 * Metrics are not marked as corrected, since one more attribute would make another series. Those that arrived after
 * the step are looked at too, as a counter keeps the start time that it got before.
 */
function repairedMetrics(record: Part, { wallMs, uptimeMs }: Moment, correction: Correction): Part {
  const offsetMs = wallMs - uptimeMs;
  const corrected = (time: bigint, isStart = false): bigint => {
    const timeMs = millisecondsOf(time);
    const errorMs = correction(timeMs);
    // The error varies by a millisecond from record to record. A counter that runs from the boot must not seem to
    // restart, so it gets the very start time that it will have after the step.
    const isBoot = isStart && errorMs !== 0 && timeMs % 1000 === 0 && Math.abs(timeMs - offsetMs) < STEP_MS;
    return isBoot ? nanosecondsOf(bootTimeMs(offsetMs + errorMs)) : time + nanosecondsOf(errorMs);
  };
  const payload = withMetricTimes(record.payload, corrected);
  return payload === record.payload ? record : { ...record, payload, time: corrected(record.time), of: { record } };
}

const ORIGINALS = {
  time: "logjet.original_time_unix_nano",
  observedTime: "logjet.original_observed_time_unix_nano",
} as const;
const CORRECTED_FIELD = "logjet.time_corrected";

/** The names of the fields that a correction adds. */
export const ADDED_FIELDS: readonly string[] = [CORRECTED_FIELD, ...Object.values(ORIGINALS)];

function correct(event: Event, correction: Correction): boolean {
  if (event.fields.has(CORRECTED_FIELD)) return false;
  for (const key of ["time", "observedTime"] as const) {
    const errorMs = event[key] === 0n ? 0 : correction(millisecondsOf(event[key]));
    if (errorMs === 0) continue;
    event.fields.set(CORRECTED_FIELD, true).set(ORIGINALS[key], event[key]);
    event[key] += nanosecondsOf(errorMs);
  }
  return event.fields.has(CORRECTED_FIELD);
}
