import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { formatJson } from "../../src/event/formats.ts";
import { decodeLogs } from "../../src/otlp/decode-logs.ts";
import { requestFromJson } from "../../src/otlp/json.ts";
import { childOf } from "../../src/otlp/protobuf.ts";
import { decodePartialSuccess, decodeStatus, encodeStatus } from "../../src/otlp/replies.ts";
import { withResourceDefaults } from "../../src/otlp/resource.ts";
import { selectItems } from "../../src/otlp/select.ts";
import { SIGNALS } from "../../src/otlp/signal.ts";
import { itemTimes, summarize } from "../../src/otlp/walk.ts";
import { ByteWriter, Malformed } from "../../src/system/bytes.ts";
import { property } from "../support/basics.ts";
import { attributes, decode, encode, itemsIn, logs, plainAttributes, proto, textsIn } from "../support/otlp.ts";
import { jsonRequest, officiallyEncoded, request } from "./arbitrary.ts";

const fromJson = (signal, text) =>
  requestFromJson(signal, Buffer.from(typeof text === "string" ? text : JSON.stringify(text)));
const oneLog = (fields) => `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{${fields}}]}]}]}`;

function acceptsOrRefusesCleanly(attempt) {
  try {
    attempt();
    return true;
  } catch (error) {
    assert.ok(error instanceof Malformed, error);
    return false;
  }
}

for (const signal of SIGNALS) {
  test(`${signal}: JSON becomes what the official encoder makes of it`, () =>
    property(100, jsonRequest(signal), (json) => {
      assert.deepEqual(decode(signal, fromJson(signal, json)), decode(signal, officiallyEncoded(signal, json)));
    }));

  test(`${signal}: the walk counts the items that the official decoder finds`, () =>
    property(100, request(signal), (bytes) => {
      assert.equal(summarize(signal, bytes).items, itemsIn(signal, bytes).length);
      assert.equal([...itemTimes(signal, bytes)].length, itemsIn(signal, bytes).length);
    }));

  test(`${signal}: whatever the walk accepts after damage, the official decoder reads`, () =>
    property(400, request(signal), fc.nat(), fc.nat(255), (bytes, at, value) => {
      bytes[at % bytes.length] = value;
      if (acceptsOrRefusesCleanly(() => summarize(signal, bytes))) {
        assert.equal(summarize(signal, bytes).items, itemsIn(signal, bytes).length);
      }
    }));

  test(`${signal}: selected items keep their resource and scope`, () =>
    property(100, request(signal), fc.nat(255), (bytes, mask) => {
      const keep = (index) => Boolean((mask >> (index % 8)) & 1);
      assert.deepEqual(
        itemsIn(signal, selectItems(bytes, keep)),
        itemsIn(signal, bytes).filter((_, index) => keep(index)),
      );
    }));
}

test("finds the first time and the highest severity", () => {
  const payload = logs([
    { body: "a", observedTimeUnixNano: "5" },
    { body: "b", timeUnixNano: "18446744073709551615", severityNumber: 17 },
    { body: "c", timeUnixNano: "7", severityNumber: 9 },
  ]);
  assert.deepEqual(summarize("logs", payload), { items: 3, time: 2n ** 64n - 1n, severity: 17 });
  assert.equal(summarize("logs", logs({ body: "a", observedTimeUnixNano: "5" })).time, 5n);
});

test("fields that we do not know survive selection and added attributes", () => {
  const unknown = Buffer.from([0xfa, 0x07, 3, ...Buffer.from("new")]);
  const payload = Buffer.concat([logs(["a", "b"]), unknown]);
  assert.equal(summarize("logs", payload).items, 2);
  assert.ok(selectItems(payload, (index) => index === 1).includes(unknown));
  assert.ok(withResourceDefaults(payload, new Map([["site", "x"]]), 1000).includes(unknown));
});

test("resource defaults fill only what is lacking, and respect the size limit", () => {
  const defaults = new Map([
    ["site", "depot-4"],
    ["service.name", "fallback"],
  ]);
  const bare = encode("logs", { resourceLogs: [{ scopeLogs: [{ logRecords: [{}] }] }] });
  const result = withResourceDefaults(Buffer.concat([logs("a"), bare]), defaults, 1000);
  assert.deepEqual(
    itemsIn("logs", result).map(({ resource }) => plainAttributes(resource.attributes)),
    [
      { "service.name": "test", site: "depot-4" },
      { site: "depot-4", "service.name": "fallback" },
    ],
  );
  assert.equal(withResourceDefaults(Buffer.concat(Array(100).fill(bare)), defaults, 1000), undefined);
});

test("resource defaults reach a resource that follows its scopes, or comes in two parts", () => {
  const partOf = (group) => childOf(encode("logs", { resourceLogs: [group] }), 1);
  const resourceWith = (key) => partOf({ resource: { attributes: [{ key, value: { stringValue: "own" } }] } });
  const [scopes, a, b] = [partOf({ scopeLogs: [{ logRecords: [{}] }] }), resourceWith("a"), resourceWith("b")];
  const requestOf = (...parts) => new ByteWriter().byte(0x0a).prefixed(Buffer.concat(parts)).written();
  const filled = (...parts) => withResourceDefaults(requestOf(...parts), new Map([["b", "own"]]), 1000);
  const both = partOf({ resource: { attributes: attributes({ a: "own", b: "own" }) } });
  assert.deepEqual(filled(scopes, a), requestOf(scopes, both));
  assert.deepEqual(filled(a, scopes, a), requestOf(both, scopes, a));
  assert.deepEqual(filled(a, scopes, b), requestOf(a, scopes, b));
  assert.deepEqual(filled(scopes), requestOf(b, scopes));
});

test("refuses nesting past the limit, in both encodings", () => {
  const nested = (levels) => (levels === 0 ? { stringValue: "x" } : { arrayValue: { values: [nested(levels - 1)] } });
  const json = (levels) => JSON.parse(oneLog(`"body":${JSON.stringify(nested(levels))}`));
  assert.equal(summarize("logs", fromJson("logs", json(45))).items, 1);
  assert.throws(() => fromJson("logs", json(50)), /nested more than 100/);
  const deepest = `${'{"arrayValue":{"values":['.repeat(20_000)}${"]}}".repeat(20_000)}`;
  assert.throws(() => fromJson("logs", oneLog(`"body":${deepest}`)), /nested more than 100/);
  assert.throws(() => summarize("logs", encode("logs", json(48))), /nested more than 100/);
});

test("64-bit integers in JSON stay exact, as strings, numbers or with an exponent", () => {
  for (const written of ['"1741083330123456789"', "1741083330123456789", "1.741083330123456789e18"]) {
    const text = oneLog(`"timeUnixNano": ${written},"body":{"stringValue":"id: 12345678901234567890 \\" 1e5"}`);
    const [record] = itemsIn("logs", fromJson("logs", text));
    assert.deepEqual(
      [record.timeUnixNano, record.body.stringValue],
      ["1741083330123456789", 'id: 12345678901234567890 " 1e5'],
    );
  }
});

test("JSON may have a BOM, upper-case ids, nulls, snake case and unknown keys", () => {
  const text = oneLog(
    `"traceId":"${"Ab".repeat(16)}","spanId":"","severity_number":9,"body":null,"__proto__":{"x":1},"future":[1]`,
  );
  const [record] = itemsIn("logs", fromJson("logs", `\ufeff${text}`));
  assert.deepEqual([Buffer.from(record.traceId).toString("hex"), record.severityNumber], ["ab".repeat(16), 9]);
});

test("JSON may give every enum by the name of its value", () => {
  const { SeverityNumber } = proto.logs.v1;
  const { Span, Status } = proto.trace.v1;
  const inMetrics = (kind) => (aggregationTemporality) => ({
    resourceMetrics: [{ scopeMetrics: [{ metrics: [{ [kind]: { aggregationTemporality } }] }] }],
  });
  const inSpans = (span) => ({ resourceSpans: [{ scopeSpans: [{ spans: [span] }] }] });
  const enums = [
    ["logs", SeverityNumber, (value) => oneLog(`"severityNumber":${JSON.stringify(value)}`)],
    ["traces", Span.SpanKind, (kind) => inSpans({ kind })],
    ["traces", Status.StatusCode, (code) => inSpans({ status: { code } })],
    ...["sum", "histogram", "exponentialHistogram"].map((kind) => [
      "metrics",
      proto.metrics.v1.AggregationTemporality,
      inMetrics(kind),
    ]),
  ];
  for (const [signal, values, requestWith] of enums)
    for (const [name, number] of Object.entries(values))
      assert.deepEqual(fromJson(signal, requestWith(name)), fromJson(signal, requestWith(number)));
  assert.throws(() => fromJson("logs", oneLog('"severityNumber":"LOUD"')), /or a name such as SEVERITY_NUMBER_TRACE/);
});

test("wrong JSON is refused, naming the field", () => {
  const cases = [
    ["{", /not JSON/],
    ["[]", /not a JSON object/],
    ['{"resourceLogs":{}}', /resourceLogs must be a list/],
    ['{"resourceSpans":[]}', /holds traces/],
    [oneLog('"traceId":"W47/95gDgQPSabYzgT/GDA=="'), /traceId must be 16 or 32 hex digits/],
    [oneLog('"timeUnixNano":-1'), /timeUnixNano must be an unsigned/],
    [oneLog('"timeUnixNano":"18446744073709551616"'), /timeUnixNano must be an unsigned/],
    [oneLog('"severityNumber":1.5'), /severityNumber must be an integer/],
    [oneLog('"body":"text"'), /body must be an object/],
  ];
  for (const [text, message] of cases) assert.throws(() => fromJson("logs", text), message);
});

test("any JSON is either refused or becomes a valid request", () =>
  property(fc.constantFrom("body", "attributes", "timeUnixNano", "traceId", "flags"), fc.json(), (key, json) => {
    let payload;
    const convert = () => {
      payload = fromJson("logs", oneLog(`"${key}":${json}`));
    };
    if (acceptsOrRefusesCleanly(convert))
      assert.equal(textsIn("logs", payload).length, summarize("logs", payload).items);
  }));

test("decodes the same log records as the official decoder, and each prints as JSON", () =>
  property(100, request("logs"), (bytes) => {
    const events = [...decodeLogs(bytes)];
    assert.deepEqual(
      events.map((event) => [
        String(event.time),
        event.severityText,
        typeof event.message === "string" && event.message,
        [...event.fields.keys()],
      ]),
      itemsIn("logs", bytes).map((record) => [
        record.timeUnixNano ?? "0",
        record.severityText ?? "",
        record.body?.stringValue ?? false,
        [...new Set(record.attributes?.map(({ key = "" }) => key))],
      ]),
    );
    for (const event of events) assert.equal(typeof JSON.parse(formatJson(event)), "object");
  }));

test("a status keeps its message and retry delay", () =>
  property(fc.string({ unit: "grapheme" }), fc.option(fc.nat(100_000), { nil: undefined }), (message, retryAfterMs) => {
    const status = { code: "UNAVAILABLE", message, retryAfterMs };
    assert.deepEqual(decodeStatus(encodeStatus(status)), status);
  }));

test("reads the official encoding of a partial success, and takes garbage for none", () => {
  const partialSuccess = { rejectedLogRecords: 2, errorMessage: "too old" };
  const bytes = Buffer.from(proto.collector.logs.v1.ExportLogsServiceResponse.encode({ partialSuccess }).finish());
  assert.deepEqual(decodePartialSuccess(bytes), { rejected: 2, message: "too old" });
  assert.equal(decodePartialSuccess(Buffer.from("OK")), undefined);
  assert.equal(decodePartialSuccess(Buffer.from("\r\n".repeat(6))), undefined);
});

test("a partial success counts even if its message is cut in the middle of a character", () => {
  const bytes = Buffer.of(0x0a, 6, 0x08, 3, 0x12, 2, 0x61, 0xc3);
  assert.deepEqual(decodePartialSuccess(bytes), { rejected: 3, message: "a\ufffd" });
});

test("reads the partial success of every signal as the official encoder writes it", () =>
  property(fc.integer({ min: 1, max: 2 ** 53 - 1 }), fc.string({ unit: "grapheme" }), (rejected, errorMessage) => {
    const { logs, metrics, trace } = proto.collector;
    for (const [type, key] of [
      [logs.v1.ExportLogsServiceResponse, "rejectedLogRecords"],
      [metrics.v1.ExportMetricsServiceResponse, "rejectedDataPoints"],
      [trace.v1.ExportTraceServiceResponse, "rejectedSpans"],
    ]) {
      const bytes = type.encode({ partialSuccess: { [key]: rejected, errorMessage } }).finish();
      assert.deepEqual(decodePartialSuccess(bytes), { rejected, message: errorMessage });
    }
  }));

test("finds the time of a span and of every kind of data point", () => {
  for (const kind of ["gauge", "sum", "histogram", "exponentialHistogram", "summary"]) {
    const metrics = [{ [kind]: { dataPoints: [{ startTimeUnixNano: "1", timeUnixNano: "7" }] } }];
    const bytes = encode("metrics", { resourceMetrics: [{ scopeMetrics: [{ metrics }] }] });
    assert.equal(summarize("metrics", bytes).time, 7n, kind);
  }
  const spans = [{ startTimeUnixNano: "7", endTimeUnixNano: "9" }];
  assert.equal(summarize("traces", encode("traces", { resourceSpans: [{ scopeSpans: [{ spans }] }] })).time, 7n);
});
