import assert from "node:assert/strict";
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
