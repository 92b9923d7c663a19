// `ljd send` and a sink's `context`: what `when` passed over is sent after all, once.
import assert from "node:assert/strict";
import { test } from "node:test";
import { freeAddress, noise, numbered, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";

const START = Date.parse("2025-03-04T14:00:00Z");
const clock = (seconds) => new Date(START + seconds * 1000).toISOString();
const lineOf = (severityNumber) => (body, seconds) => ({
  body,
  severityNumber,
  timeUnixNano: `${START + seconds * 1000}000000`,
});
const [debug, warn, error, fatal] = [5, 13, 17, 21].map(lineOf);
const of = (service, ...lines) => logs(lines, { "service.name": service });

async function van(t, { sink = {}, keys = { "file.keep-delivered": "all" }, ...options } = {}) {
  const collector = await httpCollector(t, options);
  const cloud = { name: "cloud", type: "otlp", url: collector.url, when: { "severity-at-least": "warn" }, ...sink };
  const box = relay(t, { "file.size": "1b", ...keys, sinks: [cloud] });
  const status = async () => (await box.status()).sinks[0];
  const isIdle = ({ pending, requests = [] }) => pending === 0 && requests.every(({ state }) => state !== "pending");
  return {
    box,
    collector,
    status,
    daemon: await box.start(),
    send: (...args) => box.run("send", "--sink", "cloud", ...args),
    settled: () => until(() => status().then((found) => isIdle(found) && found)),
    received: async (texts) => {
      await until(() => collector.texts().length >= texts.length);
      assert.deepEqual(collector.texts().sort(), [...texts].sort());
    },
  };
}

test("requests send what was passed over in their spans, and those that overlap repeat nothing", async (t) => {
  const { box, collector, send, settled } = await van(t);
  await box.store(of("modem", debug("early", 0), debug("a", 60), warn("warned", 61)), of("gps", debug("b", 62)));
  await box.store(of("modem", debug("c", 120), debug("late", 700)));
  await collector.expect(["warned"]);
  const made = await send("--since", clock(60), "--until", "14:10", "--service", "modem", "--json");
  const { id, until: end, incomplete } = JSON.parse(made.stdout);
  assert.deepEqual([made.status, id, Date.parse(end), incomplete], [0, "cloud:1", START + 600_000, false]);
  await send("--since", clock(0), "--grep", "^[a-c]$");
  const { delivered, skipped, requests } = await settled();
  assert.deepEqual(collector.texts(), ["warned", "a", "c", "b"]);
  assert.deepEqual([delivered, skipped, requests.map((each) => each.delivered)], [4, 2, [2, 1]]);
  assert.match((await box.run("status")).stdout, /request cloud:2: done, 1 record sent/);
});

test("a request outlasts an outage and a kill, and one can be made or cancelled while the daemon is stopped", async (t) => {
  const { box, collector, daemon, send, settled } = await van(t, { down: true });
  await box.store(of("modem", debug("a", 0), debug("b", 1), debug("c", 2)));
  await send("--since", clock(0), "--grep", "a");
  await send("--since", clock(0), "--grep", "b");
  await daemon.stop("SIGKILL");
  assert.match((await send("--since", clock(0), "--grep", "c")).stderr, /when it starts/);
  assert.match((await box.run("send", "--cancel", "cloud:2")).stdout, /cancelled/);
  await collector.up();
  await box.start();
  await settled();
  assert.deepEqual(collector.texts(), ["a", "c"]);
});

test("a request waits for the quota, and cancelling it ends the wait and sends no more", async (t) => {
  const { box, collector, send, status } = await van(t, { sink: { "budget.daily": "16KiB", compression: "none" } });
  await box.store(...numbered(40).map((line, index) => of("modem", debug(`${line} ${noise(1000, index)}`, index))));
  await send("--since", clock(0));
  await until(async () => (await status()).state === "over-budget");
  const { gettingOut, summary } = await box.status();
  assert.deepEqual([gettingOut, summary], [true, "What was asked for waits for the quota of cloud."]);
  await box.run("send", "--cancel", "cloud:1");
  await until(async () => (await status()).state === "ok");
  const { delivered, skipped, requests } = await status();
  assert.ok(delivered > 0 && delivered < 20);
  assert.deepEqual([collector.texts().length, skipped, requests[0].state], [delivered, 40 - delivered, "cancelled"]);
});

test("history fills the room under the cap, refuses nothing, and a request says that the rest is gone", async (t) => {
  const { box, collector, send, settled } = await van(t, {
    keys: { "file.keep-delivered": "all", "file.max-total": "256KiB" },
  });
  for (let index = 0; index < 80; index++) await box.store(of("modem", debug(noise(6000, index), index)));
  assert.match((await send("--since", clock(0))).stderr, /no longer stored/);
  await send("--since", clock(78));
  const { requests, lost } = await settled();
  assert.deepEqual([requests.map(({ incomplete }) => incomplete), lost], [[true, false], 0]);
  assert.ok(collector.texts().length > 10 && collector.texts().length < 80);
});

test("a recalled line that the destination refuses is set aside, and the others arrive", async (t) => {
  const { box, collector, send, settled } = await van(t, {
    answer: ({ texts }) => (texts.includes("bad") ? 400 : undefined),
  });
  await box.store(of("modem", debug("a", 0), debug("bad", 1), debug("b", 2)));
  await send("--since", clock(0));
  const { delivered, quarantined, skipped } = await settled();
  assert.deepEqual([collector.texts(), delivered, quarantined, skipped], [["a", "b"], 2, 1, 0]);
});

test("a request that cannot be served names the cause, and its exit status tells usage from failure", async (t) => {
  const { box } = await van(t, { sink: { when: undefined } });
  for (const [args, code, cause] of [
    ["--sink cloud", 2, /--since/],
    ["--sink cloud --since 1h --until 2h", 2, /before --since/],
    ["--cancel 7", 2, /such as cloud:3/],
    ["--sink clod --since 1h", 1, /no sink "clod".*cloud/],
    ["--sink cloud --since 1h", 1, /no `when`/],
    ["--cancel cloud:7", 1, /no request cloud:7/],
  ]) {
    const { status, stderr } = await box.run("send", ...args.split(" "));
    assert.equal(status, code, args);
    assert.match(stderr, cause);
  }
  box.reconfigure({ sinks: [{ type: "otlp", url: "http://127.0.0.1:1", "context.before": "2m" }] });
  assert.match((await box.run("check")).stderr, /context.*needs `when`/);
});

for (const order of ["oldest-first", "errors-first", "newest-first"]) {
  test(`under ${order}, an error brings its service's last lines once, with no history configured`, async (t) => {
    const sink = { order, context: { before: "2m", "max-lines": 3 } };
    const { box, collector, daemon, settled, received } = await van(t, { sink, keys: {} });
    await box.store(of("modem", debug("too old", 0), debug("a", 100)), of("gps", debug("other service", 110)));
    await box.store(of("modem", debug("b", 120)), of("disk", debug("over the bound", 121), debug("x", 122)));
    await settled();
    await daemon.stop();
    collector.down();
    const second = await box.start();
    await box.store(of("modem", error("failed", 130), debug("c", 131), error("again", 132), debug("after", 133)));
    await box.store(of("disk", debug("y", 134), debug("z", 135)), of("disk", fatal("died", 136)));
    await second.stop();
    await collector.up();
    const third = await box.start();
    const expected = ["failed", "again", "died", "a", "b", "c", "x", "y", "z"];
    await received(expected);
    await third.stop().then(() => box.start());
    await box.store(of("modem", error("last", 140)));
    await received([...expected, "last", "after"]);
    const { delivered, skipped } = await settled();
    assert.deepEqual([delivered, skipped], [11, 3]);
  });
}

test("context and requests do not repeat each other, whichever comes first", async (t) => {
  const { box, send, settled, received } = await van(t, { sink: { context: { before: "2m", "max-lines": 2 } } });
  await box.store(of("modem", debug("a", 0), debug("b", 1)), of("modem", debug("c", 2)), of("modem", error("one", 3)));
  await received(["one", "b", "c"]);
  await box.store(of("modem", debug("d", 4)));
  await send("--since", clock(0));
  await settled();
  await box.store(of("modem", debug("e", 5), error("two", 6)));
  await received(["one", "two", "a", "b", "c", "d", "e"]);
  assert.equal((await settled()).skipped, 0);
});

test("under errors-first, context leaves before the backlog can spend the quota", async (t) => {
  const sink = { order: "errors-first", "context.before": "2m", "budget.daily": "32KiB", compression: "none" };
  const { box, collector, daemon, status } = await van(t, { sink, down: true });
  await box.store(...numbered(60).map((_, index) => of("gps", warn(noise(1000, index), index))));
  for (const name of numbered(5)) await box.store(of(name, debug(`before ${name}`, 70), error(name, 71)));
  await daemon.stop();
  await collector.up();
  await box.start();
  const { delivered, pending, skipped } = await until(() =>
    status().then((found) => found.state === "over-budget" && found),
  );
  assert.equal(collector.texts().filter((text) => text.startsWith("before ")).length, 5);
  assert.deepEqual([delivered, delivered + pending + skipped], [collector.texts().length, 70]);
});

test("while a request waits for the quota, a backlog that waits for it too is not getting out", async (t) => {
  const { box, send, status } = await van(t, { sink: { "budget.daily": "16KiB", compression: "none" } });
  await box.store(...numbered(20).map((_, index) => of("modem", debug(noise(1000, index), index))));
  await send("--since", clock(0));
  await until(async () => (await status()).state === "over-budget");
  await box.store(of("modem", warn(noise(3000, 99), 50)));
  await until(async () => (await box.status()).summary === "Records are NOT getting out to cloud.");
});

test("the metric of skipped lines does not fall when they are sent after all, nor after a restart", async (t) => {
  const admin = freeAddress();
  const { box, daemon, send, settled } = await van(t, {
    keys: { "file.keep-delivered": "all", "admin.listen": admin },
  });
  const metric = async () =>
    Number((await (await fetch(`http://${admin}/metrics`)).text()).match(/lines_skipped_total\{.*\} (\d+)/)[1]);
  await box.store(of("modem", debug("a", 0), debug("b", 1), debug("c", 2)));
  await settled();
  assert.equal(await metric(), 3);
  await send("--since", clock(1));
  assert.deepEqual([(await settled()).skipped, await metric()], [1, 3]);
  await daemon.stop().then(() => box.start());
  await box.store(of("modem", debug("d", 3)));
  assert.deepEqual([(await settled()).skipped, await metric()], [2, 4]);
});

test("context that is due at a restart does not make a half-sent request repeat its lines", async (t) => {
  const sink = { "context.before": "1s", compression: "none" };
  const { box, collector, daemon, send, status, settled, received } = await van(t, {
    sink: { ...sink, "budget.daily": "16KiB", "budget.reserve": "20%" },
  });
  const lines = numbered(40).map((line, index) => `${line} ${noise(1000, index)}`);
  await box.store(of("modem", ...lines.map((line) => debug(line, 0))));
  await send("--since", clock(0));
  await until(async () => (await status()).state === "over-budget");
  assert.ok(collector.texts().length > 0);
  await box.store(of("gps", debug("before", 100), error("failed", 100)));
  await until(() => collector.texts().includes("failed"));
  await daemon.stop();
  const cloud = { name: "cloud", type: "otlp", url: collector.url, when: { "severity-at-least": "warn" }, ...sink };
  box.reconfigure({ "file.size": "1b", "file.keep-delivered": "all", sinks: [cloud] });
  await box.start();
  const { requests } = await settled();
  await received([...lines, "before", "failed"]);
  assert.equal(requests[0].delivered, 40);
});

const FULL = { "file.max-total": "256KiB", "file.size": undefined };
const flood = async (box) => {
  for (let index = 0; index < 80; index++) await box.store(of("gps", debug(noise(6000, index), 1)));
};
const gapNotices = (collector) => collector.texts().filter((text) => /^lost .*context of an error$/.test(text));

for (const [name, down, onFull] of [
  ["deleted as history", false, "block"],
  ["reclaimed during an outage", true, "block"],
  ["reclaimed under drop-oldest", true, "drop-oldest"],
]) {
  test(`context that was ${name} is a gap, which status shows and the destination is told of once`, async (t) => {
    const options = { sink: { "context.before": "2m" }, keys: { ...FULL, "file.on-full": onFull }, down };
    const { box, collector, daemon, status, settled } = await van(t, options);
    await box.store(of("modem", debug("dropped", 0), ...(down ? [error("failed", 0)] : [])));
    await flood(box);
    await daemon.stop();
    if (down) await collector.up();
    const second = await box.start();
    if (!down) await box.store(of("modem", error("failed", 2)));
    await until(() => gapNotices(collector).length > 0);
    assert.match((await box.status()).summary, /In the last day, cloud had a gap/);
    await second.stop().then(() => box.start());
    await box.store(of("disk", warn("last", 3)));
    await settled();
    const { contextGaps, lost } = await status();
    assert.deepEqual([contextGaps, lost, gapNotices(collector).length], [1, 0, 1]);
    assert.ok(!collector.texts().includes("dropped"));
  });
}

test("an error that gets all the lines that it may have has no gap, though older ones were dropped", async (t) => {
  const { box, status, settled, received } = await van(t, {
    sink: { context: { before: "2m", "max-lines": 2 } },
    keys: FULL,
  });
  await flood(box);
  await box.store(of("modem", debug("a", 2), debug("b", 2)), of("modem", error("one", 3), error("two", 3)));
  await received(["one", "two", "a", "b"]);
  await box.store(of("modem", debug("c", 4), error("three", 4)));
  await received(["one", "two", "three", "a", "b", "c"]);
  await settled();
  assert.equal((await status()).contextGaps, undefined);
});
