import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { sparkline, table } from "../../src/cli/table.ts";
import { HeavyHitters } from "../../src/query/heavy-hitters.ts";
import { patternOf } from "../../src/query/message-pattern.ts";
import { newBuckets, TimeAxis } from "../../src/query/time-axis.ts";
import { property } from "../support/basics.ts";
import { ljd, relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";

const NOON_MS = Date.UTC(2025, 2, 4, 12);
const line = (body, timeMs = NOON_MS, severityNumber = 9) => ({
  body,
  severityNumber,
  timeUnixNano: `${timeMs}000000`,
});

async function spoolWith(t, ...requests) {
  const box = relay(t);
  const daemon = await box.start();
  await box.store(...requests);
  await daemon.stop();
  const run = (args, env) => ljd(["top", box.spool, ...args], { env });
  return { run, json: async (...args) => JSON.parse((await run(["--json", ...args])).stdout) };
}

test("top ranks by bytes, shows when each wrote, and counts messages that differ in numbers as one", async (t) => {
  const minutes = Array.from({ length: 60 }, (_, minute) => NOON_MS + minute * 60_000);
  const { run, json } = await spoolWith(
    t,
    logs(
      minutes.map((ms, index) => line(`rssi ${-index} dBm`, ms)),
      { "service.name": "modem", "host.name": "van" },
    ),
    logs([line("x".repeat(9000), minutes[59], 17), line("before the clock was set", 5000)], { "service.name": "app" }),
    logs([line("\x1b[2Jgone\nforged\t1"), line("\x1b[2Jgone\nforged\t2")], {
      "service.name": "\x1b]0;title\x07日本語",
    }),
  );
  const found = await json();
  const [app, modem] = found.groups;
  assert.deepEqual(
    [found.lines, found.undated, app.name, app.lines, modem.name, modem.lines],
    [64, 1, "app", 2, "modem", 60],
  );
  assert.deepEqual([found.from, found.to], ["2025-03-04T12:00:00Z", "2025-03-04T12:59:00Z"]);
  assert.deepEqual(
    app.series,
    modem.series.map((_, index) => (index === modem.series.length - 1 ? 1 : 0)),
  );
  assert.deepEqual(
    found.messages.map(({ pattern, lines }) => [pattern, lines]),
    [
      ["rssi # dBm", 60],
      ["\x1b[#Jgone\nforged\t#", 2],
    ],
  );

  const names = async (...args) => (await json(...args)).groups.map(({ name, lines }) => [name, lines]);
  assert.deepEqual(await names("--by", "severity"), [
    ["error", 1],
    ["info", 63],
  ]);
  assert.deepEqual(await names("--by", "host", "--grep", "rssi", "--since", "2025-03-04T12:30:00Z"), [["van", 30]]);
  assert.equal((await json("-n", "1")).others.lines, 62);
  assert.equal((await run(["--service", "absent"])).stdout, "No lines.\n");
  assert.equal((await run(["--by", "colour"])).status, 2);

  const { lines, stdout } = await run([], { COLUMNS: "40" });
  assert.match(stdout, /^modem +60 +[\d.]+ KiB +[▁-█]{8}$/m);
  assert.ok(!["\x1b", "\x07", "\t"].some((control) => stdout.includes(control)));
  assert.deepEqual(
    lines.filter((text) => text.length > 40),
    [],
  );
});

test("numbers and ids are masked, and words and units are not", () => {
  for (const [message, pattern] of Object.entries({
    "took 1,204.5ms on eth0 at -71 dBm": "took #ms on eth# at # dBm",
    "from 10.0.0.7:514 and fe80::1ff:fe23:4567 by aa:bb:cc:dd:ee:ff": "from # and # by #",
    "job 123e4567-e89b-abcd-a456-426614174000 at 0xFFEE is deadbeef": "job # at # is #",
    "token x7Kp2mQz9Lw for sshd[812] after 3600seconds": "token # for sshd[#] after #seconds",
    "took 1234.5ms, and then 123.5ms": "took #ms, and then #ms",
    "a bad face, decade added": "a bad face, decade added",
  }))
    assert.equal(patternOf(message), pattern);
  const withId = (id) => patternOf(`request ${id} ${"failed ".repeat(100)}`);
  return property(fc.oneof(fc.uuid(), fc.integer(), fc.ipV4()), (id) => assert.equal(withId(id), withId(1)));
});

test("a heavy key is found among any number of others, and no count is too high or wrongly called exact", () =>
  property(
    fc.array(fc.tuple(fc.oneof(fc.nat(3), fc.nat(500)), fc.integer({ min: 1, max: 9 })), { size: "+2" }),
    (stream) => {
      const capacity = 16;
      const hitters = new HeavyHitters(capacity, (key) => ({ key, weight: 0 }));
      const truth = new Map();
      for (const [key, weight] of stream) {
        hitters.add(`${key}`, weight).weight += weight;
        truth.set(`${key}`, (truth.get(`${key}`) ?? 0) + weight);
      }
      const kept = hitters.heaviest(Number.POSITIVE_INFINITY);
      assert.ok(kept.length <= capacity);
      for (const { value, isExact } of kept)
        assert.ok(isExact ? value.weight === truth.get(value.key) : value.weight <= truth.get(value.key));
      const total = stream.reduce((sum, [, weight]) => sum + weight, 0);
      for (const [key, weight] of truth)
        if (weight > (2 * total) / capacity) assert.ok(kept.some(({ value }) => value.key === key));
    },
  ));

test("times in any order each end up in the bucket that covers them", () =>
  property(fc.array(fc.oneof(fc.nat(100_000), fc.nat(2 ** 31)), { minLength: 1 }), (times) => {
    const buckets = newBuckets();
    const axis = new TimeAxis(() => [buckets]);
    for (const time of times) axis.count(buckets, time);
    const { startMs, stepMs } = axis.span;
    const expected = axis.seriesOf(buckets).fill(0);
    for (const time of times) expected[Math.floor((time - startMs) / stepMs)]++;
    assert.deepEqual(axis.seriesOf(buckets), expected);
    assert.ok(expected.length <= 64);
  }));

test("a steady flow draws a level sparkline at any width, and silence is blank", () => {
  assert.equal(sparkline(Array(50).fill(3), 32), "█".repeat(32));
  assert.equal(sparkline([1, 0, 1000], 32), "▁ █");
});

test("wide characters take two columns of a table", () => {
  const columns = [
    { title: "A", cells: ["日本語のサービス", "x"], leastWidth: 4 },
    { title: "N", cells: ["1", "2"] },
  ];
  assert.deepEqual(table(columns, 10), ["A        N", "日本語…  1", "x        2"]);
});
