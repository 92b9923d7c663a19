import assert from "node:assert/strict";
import { once } from "node:events";
import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { appliance, bridge } from "../support/appliance.ts";
import { freeAddress, HOST, noise, numbered, portOf, scratch, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { ljd, post, relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { openSocket } from "../support/wire.ts";

test("a reload changes the filters and the sinks under an open connection, and loses nothing", async (t) => {
  const [first, second] = [await httpCollector(t), await httpCollector(t)];
  const listen = freeAddress();
  const inputs = [{ type: "socket", listen }];
  const box = relay(t, { inputs, sinks: [{ type: "otlp", url: first.url }] });
  const daemon = await box.start();
  const socket = await openSocket(t, listen);
  socket.write("before\nhalf ");
  await first.expect(["before"]);

  const added = freeAddress();
  box.reconfigure({
    inputs: [
      { type: "otlp-http", listen: added },
      { "max-clients": 3, ...inputs[0] },
    ],
    filters: [{ type: "replace", regex: "secret", with: "***" }],
    sinks: [{ type: "otlp", url: second.url }],
  });
  assert.deepEqual(await box.run("reload"), { status: 0, stdout: "reloaded\n", stderr: "", lines: ["reloaded"] });
  socket.write("a secret\n");
  await second.expect(["half a ***"]);
  assert.equal((await post(added, logs("new input"))).status, 200);
  await second.expect(["half a ***", "new input"]);
  assert.equal(daemon.logged(new RegExp(`listening on ${listen}`)).length, 1);
});

test("SIGHUP after SIGHUP under load loses and repeats nothing", async (t) => {
  const collector = await httpCollector(t);
  const sinksWith = (wait) => [{ type: "otlp", url: collector.url, batch: { wait } }];
  const box = relay(t, { sinks: sinksWith(0) });
  const daemon = await box.start();
  const lines = numbered(400);
  const sending = box.store(...lines.map((line) => logs(line)));
  for (let round = 1; round <= 8; round++) {
    box.reconfigure({ sinks: sinksWith(round), resource: { round } });
    daemon.child.kill("SIGHUP");
    await daemon.untilLogged(/reloaded/, round);
  }
  await sending;
  await collector.expect(lines);
});

test("a bad configuration is reported, ljd reload fails, and the old one runs on", async (t) => {
  const collector = await httpCollector(t);
  const sinks = [{ type: "otlp", url: collector.url }];
  const box = relay(t, { sinks });
  const daemon = await box.start();
  const taken = freeAddress();
  const squatter = createServer().listen(portOf(taken), HOST);
  t.after(() => squatter.close());
  await once(squatter, "listening");

  appendFileSync(box.config, "colector.url: x\n");
  daemon.child.kill("SIGHUP");
  await daemon.untilLogged(/not reloaded/);
  assert.match(daemon.stderr, /logjet.conf:\d+:1: unknown key "colector.url"/);
  assert.equal((await box.run("reload")).status, 2);
  for (const [keys, why] of [
    [{ inputs: [{ type: "otlp-http", listen: taken }], sinks: [{ type: "null" }] }, /the address is in use/],
    [{ "file.fsync": "none" }, /a change of file.fsync takes a restart/],
  ]) {
    box.reconfigure(keys);
    const { status, stderr } = await box.run("reload");
    assert.equal(status, 1);
    assert.match(stderr, why);
  }
  await box.store(logs("still here"));
  await collector.expect(["still here"]);
  await daemon.stop();
  assert.match((await box.run("reload")).stderr, /no daemon is running/);
});

test("a sink that a reload removes keeps its records, and has them when it comes back", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const sinks = [{ name: "cloud", type: "otlp", url: collector.url }];
  const box = relay(t, { sinks });
  await box.start();
  await box.store(logs("early"));
  box.reconfigure({ sinks: [{ type: "null" }] });
  await box.run("reload");
  await box.store(logs("meanwhile"));
  const { state, pending } = (await box.status()).sinks.find(({ name }) => name === "cloud");
  assert.deepEqual([state, pending], ["not-configured", 2]);
  await collector.up();
  box.reconfigure({ sinks });
  await box.run("reload");
  await collector.expect(["early", "meanwhile"]);
});

test("a bridge takes a new destination, and does not start over", async (t) => {
  const [first, second] = [await httpCollector(t), await httpCollector(t)];
  const box = appliance(t);
  await box.start();
  const hub = bridge(t, box.replay, first, { "upstream.state-file": undefined });
  await hub.start();
  await box.storeLines(["one"]);
  await first.expect(["one"]);
  writeFileSync(hub.config, readFileSync(hub.config, "utf8").replace(first.url, second.url));
  assert.equal((await ljd(["reload", "-c", hub.config])).status, 0);
  await box.storeLines(["two"]);
  await until(() => second.texts().includes("two"));
  assert.deepEqual(second.texts(), ["two"]);
});

test("what a replaced input held while the store was full is stored once there is room", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const listen = freeAddress();
  const keysWith = (name, cap) => ({
    "file.max-total": cap,
    inputs: [{ name, type: "socket", listen }],
    sinks: [{ type: "otlp", url: collector.url }],
  });
  const box = relay(t, keysWith("old", "256KiB"));
  const daemon = await box.start();
  const lines = numbered(300).map((_, index) => noise(1000, index));
  (await openSocket(t, listen)).end(`${lines.join("\n")}\n`);
  await daemon.untilLogged(/refusing records/);
  box.reconfigure(keysWith("new", "10MiB"));
  await box.run("reload");
  await collector.up();
  await collector.expect(lines);
});

test("over a buffer, a changed tail input goes on where it was", async (t) => {
  const collector = await httpCollector(t);
  const paths = join(scratch(), "app.log");
  const keysWith = (tag) => ({
    output: "buffer",
    inputs: [{ type: "tail", paths, tag }],
    sinks: [{ type: "otlp", url: collector.url }],
  });
  writeFileSync(paths, "one\n");
  const box = relay(t, keysWith("a"));
  await box.start();
  await collector.expect(["one"]);
  box.reconfigure(keysWith("b"));
  await box.run("reload");
  appendFileSync(paths, "two\n");
  await collector.expect(["one", "two"]);
});

test("lines that were gathered under a larger batch limit outlast its lowering", async (t) => {
  const collector = await httpCollector(t);
  const listen = freeAddress();
  const keys = { inputs: [{ type: "socket", listen }], sinks: [{ type: "otlp", url: collector.url }] };
  const box = relay(t, keys);
  const daemon = await box.start();
  const socket = await openSocket(t, listen);
  socket.write("first\n");
  await collector.expect(["first"]);
  box.reconfigure({ ...keys, "ingest.max-batch-bytes": "4KiB" });
  socket.write(`${numbered(500).join("\n")}\n`, () => daemon.child.kill("SIGHUP"));
  await collector.expect(["first", ...numbered(500)]);
});
