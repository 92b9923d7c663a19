import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { test } from "node:test";
import manifest from "../../package.json" with { type: "json" };
import { freeAddress, numbered, scratch, until } from "../support/basics.ts";
import { grpcCollector, httpCollector } from "../support/collector.ts";
import { relay, startDaemon, writeConfig } from "../support/ljd.ts";
import { decode, logs, plainAttributes } from "../support/otlp.ts";

const heartbeatsAt = (collector) => collector.requests.filter(({ texts }) => texts.includes("logjet.heartbeat"));
const untilHeartbeats = (collector, count) =>
  until(() => heartbeatsAt(collector).length >= count && heartbeatsAt(collector));
const otlpTo = ({ url }, more) => ({ type: "otlp", name: "cloud", url, signals: ["logs"], heartbeat: "1h", ...more });

/** The first point of one of a heartbeat's metrics. */
function pointOf({ items }, name) {
  const { gauge, sum } = items.find((item) => item.name === `logjet.${name}`);
  const [{ attributes, asDouble, timeUnixNano }] = (gauge ?? sum).dataPoints;
  return { labels: plainAttributes(attributes), value: asDouble, timeMs: Number(timeUnixNano) / 1e6 };
}

for (const [protocol, start] of Object.entries({ HTTP: httpCollector, gRPC: grpcCollector })) {
  test(`over ${protocol}, heartbeats come at the interval, name the device, and are neither stored nor counted`, async (t) => {
    const collector = await start(t);
    const box = relay(t, { resource: { "host.name": "van12" }, sinks: [otlpTo(collector, { heartbeat: "1s" })] });
    await box.start();
    const [first, second] = await untilHeartbeats(collector, 2);
    const { store, sinks, configuration } = await box.status();
    assert.deepEqual([store.accepted, sinks[0].delivered, sinks[0].skipped, sinks[0].pending], [0, 0, 0, 0]);
    assert.deepEqual(plainAttributes(decode("metrics", first.body).resourceMetrics[0].resource.attributes), {
      "host.name": "van12",
      "service.instance.id": "van12",
      "service.name": "logjet",
    });
    const { boot, ...labels } = pointOf(first, "heartbeat").labels;
    assert.match(boot, /^[\da-f]{8}$/);
    assert.deepEqual(labels, { version: manifest.version, config: configuration.hash, state: "ok" });
    assert.ok(pointOf(second, "heartbeat").value > pointOf(first, "heartbeat").value);
    assert.equal(pointOf(second, "started").value, pointOf(first, "started").value);
  });
}

test("a heartbeat of five sinks with quotas takes under 1 KB with its headers, all of which the budget counts", async (t) => {
  const collector = await httpCollector(t);
  const budget = { daily: "5MiB", monthly: "100MiB" };
  const others = numbered(4, "other").map((name) => ({ type: "null", name: name.replace(" ", "-"), budget }));
  const box = relay(t, { sinks: [otlpTo(collector, { budget }), ...others] });
  await box.start();
  const [{ socket }] = await untilHeartbeats(collector, 1);
  assert.ok(socket.bytesRead < 1000, `${socket.bytesRead} bytes`);
  await until(async () => (await box.status()).sinks[0].budget.daily.spent === socket.bytesRead);
});

test("after a restart the heartbeat goes ahead of the backlog, and tells its size and age", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const box = relay(t, { sinks: [otlpTo(collector)] });
  const daemon = await box.start();
  await box.store(logs(numbered(3)));
  const storedAt = performance.now();
  await daemon.stop();
  await until(() => performance.now() - storedAt > 1100);
  // Records wait only half a second for a heartbeat. On a busy machine they may go first, so their answer waits for it.
  collector.answer = async ({ signal }) => void (signal === "logs" && (await untilHeartbeats(collector, 1)));
  await collector.up();
  const startedAt = performance.now();
  await box.start();
  await collector.expect(numbered(3));
  const [[heartbeat], [first]] = [heartbeatsAt(collector), collector.requests];
  assert.ok(first === heartbeat || first.at - startedAt >= 500);
  assert.equal(pointOf(heartbeat, "sink.pending").value, 3);
  const age = pointOf(heartbeat, "sink.age").value;
  assert.ok(age >= 1 && age <= (performance.now() - storedAt) / 1000 + 60, `${age} s`);
});

test("when the link returns, one fresh heartbeat is sent, and not those that were missed", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const box = relay(t, { sinks: [otlpTo(collector)] });
  const daemon = await box.start();
  await daemon.untilLogged(/heartbeat is not getting through/);
  await box.store(logs(numbered(3)));
  await daemon.untilLogged(/holding 3 log records/);
  await collector.up();
  await collector.expect(numbered(3));
  const heartbeats = await untilHeartbeats(collector, 1);
  assert.equal(heartbeats.length, 1);
  assert.equal(pointOf(heartbeats[0], "sink.state").labels.sink, "cloud");
  await daemon.untilLogged(/heartbeat is getting through again/);
});

for (const [how, refusal] of Object.entries({
  "a 400": () => 400,
  "a 404": () => 404,
  "a 429 that asks for an hour's pause": () => ({ status: 429, headers: { "retry-after": "3600" } }),
  silence: () => new Promise(() => {}),
})) {
  test(`a destination that answers heartbeats with ${how} still gets its logs, and nothing is quarantined`, async (t) => {
    const collector = await httpCollector(t, {
      answer: ({ signal }) => (signal === "metrics" ? refusal() : undefined),
    });
    const box = relay(t, { sinks: [otlpTo(collector, { "bad-request": "final", "timeout-ms": "1h" })] });
    await box.start();
    await untilHeartbeats(collector, 1);
    await box.store(logs(numbered(3)));
    await collector.expect(numbered(3));
    const { state, quarantined, lost } = await until(async () =>
      (await box.status()).sinks.find((each) => each.delivered),
    );
    assert.deepEqual([state, quarantined, lost, heartbeatsAt(collector).length], ["ok", 0, 0, 1]);
  });
}

test("a paused sink sends no heartbeat, and on resuming sends one ahead of its backlog", async (t) => {
  const collector = await httpCollector(t);
  const box = relay(t, { sinks: [otlpTo(collector)] });
  const daemon = await box.start();
  await untilHeartbeats(collector, 1);
  assert.equal((await box.run("pause", "cloud")).status, 0);
  await daemon.stop();
  await box.start();
  await box.store(logs(numbered(3)));
  assert.deepEqual([(await box.status()).sinks[0].state, collector.requests.length], ["paused", 1]);
  await box.run("resume", "cloud");
  await collector.expect(numbered(3));
  assert.equal(pointOf(collector.requests[1], "sink.pending").value, 3);
});

test("heartbeats go on out of the reserve while the backlog waits, and never pass the quota", async (t) => {
  const collector = await httpCollector(t);
  const budget = { daily: "20KiB", reserve: "50%" };
  const box = relay(t, { sinks: [otlpTo(collector, { heartbeat: "1s", budget })] });
  await box.start();
  await box.store(logs(numbered(2000)));
  const isHeld = (heartbeat) => pointOf(heartbeat, "sink.state").labels.state === "over-budget";
  const spent = (heartbeat) => pointOf(heartbeat, "sink.quota").value;
  await until(() => heartbeatsAt(collector).some((heartbeat) => isHeld(heartbeat) && spent(heartbeat) > 0.5));

  const spare = await httpCollector(t);
  const tiny = relay(t, { sinks: [otlpTo(spare, { budget: { daily: "1KiB" } })] });
  const daemon = await tiny.start();
  await untilHeartbeats(spare, 1);
  await daemon.stop();
  await tiny.start();
  await tiny.store(logs(numbered(200)));
  await until(async () => (await tiny.status()).sinks[0].state === "over-budget");
  assert.equal(heartbeatsAt(spare).length, 1);
});

test("the status tells of a refused heartbeat, and still says that records get out", async (t) => {
  const box = relay(t, { sinks: [otlpTo(await httpCollector(t, { answer: () => 404 }))] });
  await (await box.start()).untilLogged(/heartbeat is not getting through/);
  const { status, stdout } = await box.run("status");
  assert.equal(status, 0);
  assert.match(stdout, /^Everything has got out.*the heartbeat is not getting through: 404/s);
});

test("a heartbeat takes the destination's time if the two clocks disagree", async (t) => {
  const theirMs = Date.now() + 400 * 86_400_000;
  const date = new Date(theirMs).toUTCString();
  const collector = await httpCollector(t, { answer: () => ({ status: 200, headers: { date } }) });
  await relay(t, { sinks: [otlpTo(collector)] }).start();
  const [, corrected] = await untilHeartbeats(collector, 2);
  assert.ok(Math.abs(pointOf(corrected, "heartbeat").timeMs - theirMs) < 60_000);
});

test("a group's member has a heartbeat of its own, and a new interval makes no new destination", async (t) => {
  const collector = await httpCollector(t);
  const sinks = (heartbeat) => [
    otlpTo(collector, { heartbeat }),
    { type: "failover", sinks: [otlpTo(collector, { heartbeat })] },
  ];
  const box = relay(t, { sinks: sinks("1h") });
  const daemon = await box.start();
  await untilHeartbeats(collector, 2);
  await box.store(logs(["once"]));
  await until(async () => (await box.status()).sinks.every(({ delivered }) => delivered === 1));
  // A sink that is renamed keeps its position only if its destination is the same.
  box.reconfigure({ sinks: sinks("2h").map((sink, index) => ({ ...sink, name: `renamed-${index}` })) });
  assert.equal((await box.run("reload")).status, 0, daemon.stderr);
  assert.equal(pointOf((await untilHeartbeats(collector, 4))[3], "interval").value, 7200);
  const after = (await box.status()).sinks.map(({ name, delivered }) => `${name} ${delivered}`);
  assert.deepEqual(
    [after, collector.texts()],
    [
      ["renamed-0 1", "renamed-1 1"],
      ["once", "once"],
    ],
  );
});

test("heartbeats tell of a change on trial, of its end, and of a broken file, but never quote the file", async (t) => {
  const collector = await httpCollector(t);
  const box = relay(t, { sinks: [otlpTo(collector)] });
  const start = () => box.start({ args: ["--fallback", `${box.config}.last-good`] });
  const nextState = async (act) => {
    const seen = heartbeatsAt(collector).length;
    await act();
    return pointOf((await untilHeartbeats(collector, seen + 1))[seen], "heartbeat").labels.state;
  };
  let daemon;
  const restart = async () => {
    await daemon?.stop();
    daemon = await start();
  };
  assert.equal(await nextState(restart), "ok");
  box.reconfigure({ sinks: [otlpTo(collector, { heartbeat: "2h" })] });
  assert.equal(await nextState(restart), "ok");

  box.reconfigure({ sinks: [otlpTo(collector, { heartbeat: "1s" })] });
  assert.equal(await nextState(() => box.run("reload", "--or-revert-after", "1h")), "awaiting-revert");
  await box.store(logs(["proof"]));
  await until(() => pointOf(heartbeatsAt(collector).at(-1), "heartbeat").labels.state === "ok");

  await daemon.stop();
  appendFileSync(box.config, "hunter2: x\n");
  await start();
  await until(() => pointOf(heartbeatsAt(collector).at(-1), "heartbeat").labels.state === "fallback");
  assert.ok(!heartbeatsAt(collector).at(-1).body.includes("hunter2"));
});

test("a bridge sends heartbeats too", async (t) => {
  const collector = await httpCollector(t);
  const config = writeConfig({ "file.path": scratch(), "upstream.replay": freeAddress(), sinks: [otlpTo(collector)] });
  await startDaemon(t, config, { args: ["bridge"] });
  assert.equal(pointOf((await untilHeartbeats(collector, 1))[0], "sink.pending").value, 0);
});

test("an interval without a unit is refused, since it would be in milliseconds", async (t) => {
  const { status, stderr } = await relay(t, { sinks: [otlpTo({ url: freeAddress() }, { heartbeat: 300 })] }).run(
    "check",
  );
  assert.notEqual(status, 0);
  assert.match(stderr, /heartbeat: must be at least 1s/);
});
