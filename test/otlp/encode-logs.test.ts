import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { newEvent } from "../../src/event/event.ts";
import { valueFromJson } from "../../src/event/json.ts";
import { toJson } from "../../src/event/value-text.ts";
import { decodeLogs, LogCursor } from "../../src/otlp/decode-logs.ts";
import { LogsEncoder } from "../../src/otlp/encode-logs.ts";
import { summarize } from "../../src/otlp/walk.ts";
import { property } from "../support/basics.ts";
import { attributes, encode, itemsIn } from "../support/otlp.ts";

const text = fc.string({ unit: "grapheme", size: "medium" });
const { value, fields } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    text,
    fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    fc.constantFrom(0.5, -1e-9, true, false, null),
    fc.array(tie("value"), { maxLength: 3 }),
    tie("fields"),
  ),
  fields: fc
    .array(fc.tuple(fc.constantFrom("a", "b", "__proto__", "é"), tie("value")), { maxLength: 3 })
    .map((entries) => new Map(entries)),
}));
const name = fc.constantFrom(undefined, "gw7", "gw8");
const anyEvent = fc
  .record({
    message: value,
    fields,
    host: name,
    service: name,
    time: fc.bigInt(1n, 2n ** 64n - 1n),
    severity: fc.nat(24),
    severityText: text,
  })
  .map((parts) => Object.assign(newEvent(), parts));

const withoutEnvelope = ({ envelope, otherFields, ...event }) => event;

test("events come back as they were, within the size limit, and the official decoder agrees", () =>
  property(fc.array(anyEvent), fc.integer({ min: 50, max: 3000 }), (events, maxBytes) => {
    const encoder = new LogsEncoder();
    const added = events.filter((event) => encoder.add(event, maxBytes));
    const { payload, ...summary } = encoder.finish();
    assert.ok(payload.length <= maxBytes);
    assert.deepEqual(
      [[...decodeLogs(payload)].map(withoutEnvelope), summarize("logs", payload)],
      [added.map(withoutEnvelope), summary],
    );
    assert.deepEqual(
      itemsIn("logs", payload).map(({ timeUnixNano }) => BigInt(timeUnixNano)),
      added.map(({ time }) => time),
    );
  }));

test("a cursor and its clones show each log record as the official encoder was given it, past empty scopes", () => {
  const logRecord = fc.record(
    {
      timeUnixNano: fc.nat(),
      observedTimeUnixNano: fc.nat(2),
      severityNumber: fc.constantFrom(9, 24, 300, -1),
      severityText: text,
      body: fc.record({ stringValue: text }),
    },
    { requiredKeys: [] },
  );
  const few = (arbitrary) => fc.array(arbitrary, { maxLength: 3 });
  return property(few(fc.tuple(name, few(few(logRecord)))), (groups) => {
    const resourceLogs = groups.map(([service, scopes]) => ({
      resource: service && { attributes: attributes({ "service.name": service }) },
      scopeLogs: scopes.map((logRecords) => ({ logRecords, schemaUrl: "after the records" })),
      schemaUrl: "after the scopes",
    }));
    const expected = groups.flatMap(([service, scopes]) =>
      scopes.flat().map(({ timeUnixNano = 0, observedTimeUnixNano, severityNumber = 0, severityText = "", body }) => {
        const times = [BigInt(timeUnixNano), BigInt(observedTimeUnixNano || 7)];
        return [service, ...times, severityNumber, severityText, body?.stringValue ?? null];
      }),
    );
    const shown = (of) => [of.service, of.time, of.observedTime, of.severity, of.severityText, of.message];
    const cursor = new LogCursor(encode("logs", { resourceLogs }), 7n);
    const clones = [];
    for (; cursor.next(); clones.push(cursor.clone())) assert.deepEqual(shown(cursor), expected[cursor.index]);
    assert.equal(cursor.next(), false);
    assert.deepEqual(
      clones.map((clone) => shown(clone.event())),
      expected,
    );
    assert.deepEqual(
      clones.flatMap((clone) => (clone.next() ? [shown(clone)] : [])),
      expected.slice(1),
    );
  });
});

test("a value survives being written as JSON and read, with every integer exact", () =>
  property(value, (original) => assert.deepEqual(valueFromJson(toJson([original])), [original])));
