import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { newEvent } from "../../src/event/event.ts";
import { valueFromJson } from "../../src/event/json.ts";
import { toJson } from "../../src/event/value-text.ts";
import { decodeLogs } from "../../src/otlp/decode-logs.ts";
import { LogsEncoder } from "../../src/otlp/encode-logs.ts";
import { summarize } from "../../src/otlp/walk.ts";
import { property } from "../support/basics.ts";
import { itemsIn } from "../support/otlp.ts";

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

test("a value survives being written as JSON and read, with every integer exact", () =>
  property(value, (original) => assert.deepEqual(valueFromJson(toJson([original])), [original])));
