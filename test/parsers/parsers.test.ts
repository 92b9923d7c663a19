import assert from "node:assert/strict";
import { hostname } from "node:os";
import { test } from "node:test";
import fc from "fast-check";
import { newEvent } from "../../src/event/event.ts";
import { formatJson } from "../../src/event/formats.ts";
import { UTC, zoneNamed } from "../../src/event/zone.ts";
import { LogsEncoder } from "../../src/otlp/encode-logs.ts";
import { PARSERS } from "../../src/parsers/index.ts";
import { readJournalEntry } from "../../src/parsers/journal.ts";
import { readKernelRecords } from "../../src/parsers/kmsg.ts";
import { comparable, LOGCAT_CASES, SENDER, SYSLOG_CASES } from "../plugins/cases.ts";
import { property } from "../support/basics.ts";
import { itemsIn } from "../support/otlp.ts";

function parse(parser, line, { now = "2025-03-04T10:15:30Z", zone = UTC, host } = {}) {
  const event = Object.assign(newEvent(line), { host });
  const isParsed = PARSERS.get(parser)(line, event, { zone, nowMs: Date.parse(now) });
  return { event, isParsed, printed: JSON.parse(formatJson(event)) };
}

const time = "2025-03-04T10:15:30Z";
const ACCESS = '::1 - ann lee [04/Mar/2025:05:15:30 -0500] "GET /\\"x HTTP/1.1" 200 -';
const accessFields = { ip: "::1", user: "ann lee", request: 'GET /\\"x HTTP/1.1', status: 200 };
const BOOT = { time: "2025-03-04T10:15:30.250Z", severityNumber: 13, message: "slow : 2 s" };
const bootFields = { pid: 7, thread: "main", logger: "o.s.App" };

const CASES = {
  syslog: SYSLOG_CASES,
  logcat: LOGCAT_CASES,
  combined: [
    [ACCESS, { time, message: ACCESS, fields: accessFields }],
    [
      `${ACCESS} "/r" "a b"`,
      { time, message: `${ACCESS} "/r" "a b"`, fields: { ...accessFields, referer: "/r", user_agent: "a b" } },
    ],
  ],
  "vhost-combined": [
    [`van:80 ${ACCESS}`, { time, message: `van:80 ${ACCESS}`, fields: { vhost: "van:80", ...accessFields } }],
  ],
  "spring-boot": [
    ["2025-03-04 10:15:30.250  WARN 7 --- [   main] o.s.App   : slow : 2 s", { ...BOOT, fields: bootFields }],
    [
      "2025-03-04T11:15:30.250+01:00 WARN 7 --- [till] [main] o.s.App : slow : 2 s",
      { ...BOOT, service: "till", fields: bootFields },
    ],
  ],
  json: [
    [
      '{"ts":1741083330,"level":"error","msg":"x","n":1.5}',
      { time, severityNumber: 17, message: "x", fields: { n: 1.5 } },
    ],
    ['{"time":"soon","log":"x"}', { message: "x", fields: { time: "soon" } }],
    ["[1]", { message: "[1]" }],
  ],
  logstash: [
    [
      `{"@timestamp":"2025-03-04T10:15:30.000Z","@message":"x","@source_host":"gw7","@type":"t","@fields":{"a":1}}`,
      { time, message: "x", host: "gw7", tag: "t", fields: { a: 1 } },
    ],
  ],
};

const mutations = (lines) =>
  fc
    .tuple(
      fc.constantFrom(...lines),
      fc.nat(200),
      fc.nat(6),
      fc.oneof(fc.string({ unit: "binary", maxLength: 3 }), fc.stringMatching(/^[\d "[\]:\\.-]{0,25}$/)),
    )
    .map(
      ([line, at, length, text]) => line.slice(0, at % line.length) + text + line.slice((at % line.length) + length),
    );

function assertStorable(event) {
  const encoder = new LogsEncoder();
  assert.ok(event.time >= 0n && event.time < 2n ** 64n && encoder.add(event, 100_000));
  assert.equal(itemsIn("logs", encoder.finish().payload).length, 1);
}

for (const [parser, cases] of Object.entries(CASES)) {
  test(`${parser} passes its cases`, () => {
    const host = parser === "syslog" ? SENDER : undefined;
    for (const [line, expected] of cases)
      assert.deepEqual(comparable(parse(parser, line, { host }).printed, expected, SENDER), expected, line);
  });

  test(`${parser} makes a storable event of a damaged line, or leaves it whole`, () =>
    property(1000, mutations(cases.map(([line]) => line)), (line) => {
      const { event, isParsed } = parse(parser, line);
      assertStorable(event);
      if (!isParsed) assert.deepEqual(event, newEvent(line));
    }));
}

test("damaged journal entries and kernel records make storable events", async () => {
  const entry =
    '{"__CURSOR":"c","MESSAGE":[104,105],"PRIORITY":"3","__REALTIME_TIMESTAMP":"1741083330000000","A":["x",null]}';
  await property(1000, mutations([entry]), (line) => {
    const event = newEvent(line);
    if (readJournalEntry(line, event) === undefined) assert.equal(event.message, line);
    assertStorable(event);
  });
  await property(1000, mutations(["6,1,1000,-;usb \\x20up\n SUBSYSTEM=usb\n3,2,2000,c;bad\n"]), (text) =>
    readKernelRecords(text, 0n, newEvent).forEach(assertStorable),
  );
});

test("a missing year is the latest that is not in the future, and a missing zone is the input's", () => {
  const timeOf = (stamp, now, zone = "UTC") =>
    parse("syslog", `<30>${stamp} gw7 ntpd: tick`, { now, zone: zoneNamed(zone) }).printed.time;
  assert.equal(timeOf("Dec 31 23:59:57", "2026-01-01T00:00:04Z"), "2025-12-31T23:59:57Z");
  assert.equal(timeOf("Jan  1 00:00:04", "2025-12-31T23:59:57Z"), "2026-01-01T00:00:04Z");
  assert.equal(timeOf("Feb 29 12:00:00", "2025-01-10T00:00:00Z"), "2024-02-29T12:00:00Z");
  assert.equal(timeOf("Jul  4 12:00:00", "2025-12-01T00:00:00Z", "Europe/Oslo"), "2025-07-04T10:00:00Z");
  assert.equal(timeOf("Jan  1 09:00:00", "2025-12-31T23:59:57Z", "+09:00"), "2026-01-01T00:00:00Z");
});

test("in the hour that repeats, a time is the one nearest to its arrival", () => {
  for (const now of ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"])
    assert.equal(
      parse("syslog", "<14>Oct 25 02:30:00 gw7 a: b", { now, zone: zoneNamed("Europe/Oslo") }).printed.time,
      now,
    );
  for (const now of ["2026-11-01T05:30:00Z", "2026-11-01T06:30:00Z"])
    assert.equal(
      parse("syslog", "<14>Nov  1 01:30:00 gw7 a: b", { now, zone: zoneNamed("America/New_York") }).printed.time,
      now,
    );
});

test("an ambiguous zone is kept as a field, and gives a time only if it is the input's", () => {
  const line = "<14>Mar  3 15:45:30 IST gw7 app: hi";
  const { event } = parse("syslog", line);
  assert.deepEqual([event.time, event.host, event.fields.get("syslog.timestamp")], [0n, "gw7", "Mar  3 15:45:30 IST"]);
  const { printed } = parse("syslog", line, { zone: zoneNamed("Asia/Kolkata") });
  assert.deepEqual([printed.time, printed.fields["syslog.timezone"]], ["2025-03-03T10:15:30Z", "IST"]);
});

test("an unknown zone is no host, and leaves the time unread unless an offset comes with it", () => {
  const partsOf = (time) => {
    const { event, printed } = parse("syslog", `<14>${time} gw7 app[7]: hi`);
    return [event.time ? printed.time : undefined, event.fields.get("syslog.timezone"), event.host, event.service];
  };
  for (const zone of ["PET", "AZOST", "ChST", "MSD"])
    assert.deepEqual(partsOf(`Mar  3 05:15:30 ${zone}`), [undefined, zone, "gw7", "app"]);
  assert.deepEqual(partsOf("Mon Mar  3 15:15:30 UZT 2025"), [undefined, "UZT", "gw7", "app"]);
  assert.deepEqual(partsOf("Mar  3 2025 18:15:30+08:00 DST"), ["2025-03-03T10:15:30Z", "DST", "gw7", "app"]);
});

test("a local line has no host, unless it is this device's name", () => {
  const partsOf = (rest) => {
    const { host, service, message } = parse("local-syslog", `<13>Mar  4 10:15:30 ${rest}`).event;
    return [host, service, message];
  };
  assert.deepEqual(partsOf("Door Control: opened"), [undefined, "Door Control", "opened"]);
  assert.deepEqual(partsOf("Door Control[7]: opened"), [undefined, "Door Control", "opened"]);
  assert.deepEqual(partsOf("GATT Server Daemon: up"), [undefined, "GATT Server Daemon", "up"]);
  assert.deepEqual(partsOf("no tag here"), [undefined, undefined, "no tag here"]);
  assert.deepEqual(partsOf(`${hostname()} door: opened`), [hostname(), "door", "opened"]);
});

test("json knows the usual loggers' message, time and level", () => {
  for (const line of [
    '{"level":50,"time":1741083330000,"pid":7,"msg":"x"}',
    '{"asctime":"2025-03-04 10:15:30,000","levelname":"ERROR","message":"x"}',
    '{"created":1741083330.0,"levelname":"Level 41","levelno":41,"msg":"x"}',
    '{"event":"x","level":"error","timestamp":"2025-03-04T10:15:30Z"}',
    '{"time":"2025-03-04T11:15:30+01:00","level":"ERROR+2","msg":"x"}',
    '{"@t":"2025-03-04T10:15:30.0000000Z","@mt":"x","@l":"Error"}',
    '{"Timestamp":"2025-03-04T10:15:30Z","LogLevel":"Error","Message":"x"}',
    '{"@timestamp":"2025-03-04T10:15:30Z","log.level":"error","message":"x"}',
    '{"@timestamp":"2025-03-04T10:15:30Z","log":{"level":"error"},"message":"x"}',
    '{"version":"1.1","short_message":"x","timestamp":1741083330,"level":3}',
    '{"ts":1741083330,"level":"error","msg":"x","a":NaN,"b":[-Infinity]}',
  ]) {
    const { printed } = parse("json", line);
    assert.deepEqual([printed.time, printed.severityNumber, printed.message], [time, 17, "x"], line);
  }
  assert.equal(parse("json", '{"tank":"a","level":60}').event.severity, 0);
});

test("an uptime is no time, and stays a field", () => {
  for (const ts of [12n, 864_000_000n, 1_209_600_000n, 2_592_000_000n, 864_000_000_000n]) {
    const { event } = parse("json", `{"msg":"up","ts":${ts}}`);
    assert.deepEqual([event.time, event.fields.get("ts")], [0n, ts]);
  }
});

test("behind proxies, the client is the first address", () => {
  const fieldsOf = (start) => {
    const { ip, proxies, user } = parse("combined", `${start} [04/Mar/2025:05:15:30 -0500] "GET /" 200 1`).printed
      .fields;
    return [ip, proxies, user];
  };
  assert.deepEqual(fieldsOf("192.0.2.1, 198.51.100.7 - -"), ["192.0.2.1", "198.51.100.7", "-"]);
  assert.deepEqual(fieldsOf("192.0.2.1,::1,::2 - kim"), ["192.0.2.1", "::1,::2", "kim"]);
  assert.deepEqual(fieldsOf("example.com 192.0.2.1 - -"), [undefined, undefined, undefined]);
});

test("spring-boot reads the ids of a trace, which are blank outside one", () => {
  const [trace, span] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
  for (const [columns, ...expected] of [
    [`7 --- [till] [main] [${trace}-${span}]`, "till", trace, span],
    [`7 --- [main] [${trace}-${span}]`, undefined, trace, span],
    [`[till,${trace},${span}] 7 --- [main]`, "till", trace, span],
    ["[till,,] 7 --- [main]", "till", undefined, undefined],
    ["7 --- [till] [main] [          ]", "till", undefined, undefined],
  ]) {
    const { service, trace_id, span_id, fields } = parse(
      "spring-boot",
      `2025-03-04 10:15:30.250 INFO ${columns} o.s.App : up`,
    ).printed;
    assert.deepEqual([service, trace_id, span_id, fields], [...expected, bootFields], columns);
  }
});
