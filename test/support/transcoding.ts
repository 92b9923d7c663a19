import assert from "node:assert/strict";
import { decodeLogs } from "../../src/otlp/decode-logs.ts";
import { LogsEncoder } from "../../src/otlp/encode-logs.ts";
import { summarize } from "../../src/otlp/walk.ts";

const eventsIn = (payload) => [...decodeLogs(payload)].map((event) => ({ ...event, envelope: undefined }));

/** The events as they come out of the spool. */
export function asStored(events) {
  const encoder = new LogsEncoder();
  for (const event of events) encoder.add(event);
  return eventsIn(encoder.finish().payload);
}

/** What a transcoder makes of the bytes in `room`. It must keep within that, and say truly what it wrote. */
export function transcoded(bytes, transcode, room) {
  const buffer = Buffer.alloc(room + 64, 0xaa);
  const encoder = new LogsEncoder(buffer);
  const { read } = encoder.addTranscoded(bytes, transcode, room);
  const { payload, items, severity } = encoder.finish();
  assert.deepEqual(buffer.subarray(room), Buffer.alloc(64, 0xaa));
  const walked = summarize("logs", payload);
  assert.deepEqual([items, severity], [walked.items, walked.severity]);
  return { read, events: eventsIn(payload) };
}
