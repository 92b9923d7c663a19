// Legal requests whose items, decoded or rendered, are hundreds of times their size.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import http from "node:http";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { childrenOf } from "../../src/otlp/protobuf.ts";
import { freeAddress, HOST, numbered, portOf, scratch, until } from "../support/basics.ts";
import { fluentServer, redis, restartable, zeromqPull } from "../support/brokers.ts";
import { FAKETIME_LIBRARY } from "../support/clock.ts";
import { kafka } from "../support/kafka.ts";
import { LJD, launch, relay } from "../support/ljd.ts";
import { EMPTY_RECORDS, field, logRecord, repeated, resourceOf, watchMemory } from "../support/memory.ts";
import { httpServer } from "../support/servers.ts";
import { replayClient, sendAndClose, wireFrame } from "../support/wire.ts";

const MAX_BYTES = 512 * 1024;
const AS_JSON = { headers: { "content-type": "application/json" } };

/** It only counts the records that it accepts, since decoding them all would take longer than the daemon does. */
async function countingCollector(t, statusFor = () => 200) {
  const address = freeAddress();
  const collector = { sink: { type: "otlp", url: address }, count: 0, bodies: [] };
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray().catch(() => []));
    const status = statusFor(body);
    response.writeHead(status).end();
    if (status !== 200) return;
    collector.bodies.push(body);
    for (const group of childrenOf(body, 1))
      for (const scope of childrenOf(group, 2)) for (const _ of childrenOf(scope, 2)) collector.count++;
  });
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(portOf(address), HOST), "listening");
  return collector;
}

async function untilSettled(box, expected) {
  const sink = await until(async () => (await box.status()).sinks.find(({ pending }) => pending === 0));
  const { delivered, skipped, quarantined, lost } = sink;
  assert.deepEqual({ delivered, skipped, quarantined, lost }, { skipped: 0, quarantined: 0, lost: 0, ...expected });
}

const LINES = numbered(2000);
const SET = { type: "set", fields: { site: "north" } };
const FILTERED = {
  "500,000 empty records": [EMPTY_RECORDS, 500_000],
  "a 64 KiB resource over 2,000 records": [field(1, resourceOf(65_536), field(2, ...LINES.map(logRecord))), 2000],
  "a 64 KiB resource over 2,000 scopes": [
    field(1, resourceOf(65_536), ...LINES.map((line) => field(2, logRecord(line)))),
    2000,
  ],
  "170,000 resources": [repeated(field(1, field(2, field(2))), 170_000), 170_000],
  "340,000 empty records as JSON": [
    `{"resourceLogs":[{"scopeLogs":[{"logRecords":[${"{},".repeat(339_999)}{"timeUnixNano":1741083330000000001}]}]}]}`,
    340_000,
    AS_JSON,
  ],
};

for (const [name, [body, count, options]] of Object.entries(FILTERED)) {
  test(`a filter works through ${name}`, async (t) => {
    const collector = await countingCollector(t);
    const box = relay(t, { filters: [SET], sinks: [collector.sink] });
    const checkMemory = watchMemory(t, await box.start());
    assert.equal((await box.post(body, options)).status, 200);
    await until(() => collector.count >= count);
    await untilSettled(box, { delivered: count });
    const sent = Buffer.concat(collector.bodies).toString("latin1");
    assert.equal(sent.split("north").length - 1, count);
    assert.ok(sent.split("padding").length < 10, "the resource is not repeated for each record");
    checkMemory();
  });
}

test("a filter that gives each record its own copy of a large resource stores them in parts", async (t) => {
  const listen = freeAddress();
  const collector = await countingCollector(t);
  const filters = [{ type: "regex", regex: "(?<host>\\d+)" }];
  const box = relay(t, { inputs: [{ type: "wire", listen }], filters, sinks: [collector.sink] });
  const checkMemory = watchMemory(t, await box.start());
  await sendAndClose(listen, wireFrame(field(1, resourceOf(65_536), field(2, ...LINES.slice(0, 1000).map(logRecord)))));
  await until(() => collector.count === 1000);
  assert.ok(collector.bodies.length > 100);
  checkMemory();
});

test("a sink's `when` works through 500,000 records", async (t) => {
  const collector = await countingCollector(t);
  const box = relay(t, {
    "add-host-name": false,
    sinks: [{ ...collector.sink, when: { equals: { message: "last" } } }],
  });
  const checkMemory = watchMemory(t, await box.start());
  await box.store(EMPTY_RECORDS);
  await untilSettled(box, { delivered: 1, skipped: 499_999 });
  assert.deepEqual(collector.bodies, [field(1, field(2, logRecord("last")))]);
  checkMemory();
});

/** Stores 92,000 records of a wrong clock, and then puts the clock right. */
async function withClockSetLate(t, box) {
  const offset = join(scratch(), "offset");
  writeFileSync(offset, "-10000000\n");
  const faking = { FAKETIME_TIMESTAMP_FILE: offset, FAKETIME_NO_CACHE: "1", FAKETIME_DONT_FAKE_MONOTONIC: "1" };
  const daemon = await box.start({ env: { LD_PRELOAD: FAKETIME_LIBRARY, NO_FAKE_STAT: "1", ...faking } });
  const checkMemory = watchMemory(t, daemon);
  const time = Buffer.alloc(9, 9);
  time.writeBigUInt64LE(BigInt(Date.now() - 10_000_000_000) * 1_000_000n, 1);
  const timed = field(2, time);
  await box.store(
    field(1, field(2, repeated(timed, 90_000))),
    field(1, resourceOf(65_536), repeated(field(2, timed), 2000)),
  );
  writeFileSync(`${offset}.new`, "-0\n");
  renameSync(`${offset}.new`, offset);
  return { daemon, checkMemory };
}

test("the clock is repaired in 90,000 records, and in 2,000 scopes of a large resource", async (t) => {
  let isUp = false;
  const collector = await countingCollector(t, (body) => (isUp && body.includes("time_corrected") ? 200 : 503));
  const { checkMemory } = await withClockSetLate(t, relay(t, { sinks: [collector.sink] }));
  isUp = true;
  await until(() => collector.count >= 92_000);
  assert.equal(Buffer.concat(collector.bodies).toString("latin1").split("time_corrected").length - 1, 92_000);
  assert.ok(collector.bodies.every(({ length }) => length <= MAX_BYTES));
  checkMemory();
});

test("a replay client gets a record as it came, if repairing its clock would take too much memory", async (t) => {
  const replay = freeAddress();
  const { daemon, checkMemory } = await withClockSetLate(t, relay(t, { "replay.listen": replay }));
  const texts = await (await replayClient(t, replay, { after: 0n })).take(2);
  assert.deepEqual(
    texts.map((text) => text.split(",").length),
    [90_000, 2000],
  );
  await daemon.untilLogged(/too large to have its times corrected/);
  checkMemory();
});

for (const [status, refuses, quarantined] of [
  [413, (body) => body.length > 20_000, 0],
  [400, (body) => body.includes("last"), 1],
]) {
  test(`a ${status} narrows a record of 500,000 items`, async (t) => {
    const collector = await countingCollector(t, (body) => (refuses(body) ? status : 200));
    const box = relay(t, { sinks: [collector.sink] });
    const checkMemory = watchMemory(t, await box.start());
    await box.store(EMPTY_RECORDS);
    await until(() => collector.count >= 500_000 - quarantined);
    await untilSettled(box, { delivered: 500_000 - quarantined, quarantined });
    assert.equal(collector.count, 500_000 - quarantined);
    checkMemory();
  });
}

const SHARING = numbered(30_000);
const SHARING_A_RESOURCE = field(1, resourceOf(1300), field(2, Buffer.concat(SHARING.map(logRecord))));

async function overTcp(t) {
  const address = freeAddress();
  let text = "";
  const server = createServer((socket) => socket.on("error", () => {}).on("data", (bytes) => (text += bytes)));
  t.after(() => server.close());
  await once(server.listen(portOf(address), HOST), "listening");
  return { sink: { url: `tcp://${address}` }, text: () => text };
}

async function overHttp(t) {
  const server = await httpServer(t, () => ({ body: { errors: false } }));
  const bodies = () => server.requests.map(({ body }) => body);
  return {
    sink: { url: server.url },
    text: () => bodies().join("\n"),
    sizes: () => bodies().map(({ length }) => length),
  };
}

/** Each gives the sink's options and all that has arrived as `text`, and the requests' `sizes` if it can tell. */
const TEXT_SINKS = {
  http: overHttp,
  elasticsearch: overHttp,
  socket: overTcp,
  gelf: overTcp,
  syslog: (t) => overTcp(t).then((peer) => ({ ...peer, sink: { ...peer.sink, format: "json" } })),
  stdout: () => ({ sink: {}, text: (daemon) => daemon.stdout }),
  file() {
    const path = join(scratch(), "out");
    return { sink: { path }, text: () => (existsSync(path) ? readFileSync(path, "utf8") : "") };
  },
  async kafka(t) {
    const broker = await kafka(t);
    // The mock broker keeps only its last few megabytes, so what it is sent is counted.
    return { sink: { brokers: broker.brokers, topic: "logs" }, count: broker.produced };
  },
  async "fluent-forward"(t) {
    const server = fluentServer(t);
    await server.up();
    return { sink: { url: server.url }, text: () => server.entries.map(({ record }) => record.message).join("\n") };
  },
  async redis(t) {
    const server = redis(t, "--client-output-buffer-limit", "pubsub 0 0 0");
    const subscriber = restartable(t, [...server.cli, "subscribe", "logs"], /subscribe/);
    await server.up().then(subscriber.up);
    return { sink: { url: server.address, channel: "logs", format: "json" }, text: subscriber.output };
  },
  async zeromq(t) {
    const peer = zeromqPull(t);
    await peer.up();
    return { sink: { url: peer.url, format: "json" }, text: peer.output };
  },
  async extension(t) {
    const peer = await overHttp(t);
    const path = join(scratch(), "extension.cjs");
    const source = `module.exports = (logjet) => logjet.sink({
      type: "extension",
      options: { format: logjet.options.withDefault(logjet.options.format, "json"), ...logjet.options.http },
      create(options, context) {
        const server = logjet.http(new URL("${peer.sink.url}"), options, context);
        const bodyOf = (batch) => logjet.eventsOf(batch).map(options.format).join("\\n");
        return { send: (batch, abort) => server.send({ path: "/", headers: {}, body: bodyOf(batch) }, abort) };
      },
    });`;
    writeFileSync(path, source, { mode: 0o600 });
    return { ...peer, sink: {}, keys: { extensions: [path] } };
  },
};

for (const [type, start] of Object.entries(TEXT_SINKS)) {
  test(`${type} renders 30,000 lines that share a resource a request at a time`, async (t) => {
    const peer = await start(t);
    const box = relay(t, { ...peer.keys, sinks: [{ type, ...peer.sink }] });
    const daemon = await box.start();
    const checkMemory = watchMemory(t, daemon);
    await box.store(SHARING_A_RESOURCE);
    await untilSettled(box, { delivered: 30_000 });
    if (peer.count) assert.equal(peer.count(), 30_000);
    else {
      await until(() => peer.text(daemon).includes(SHARING.at(-1)));
      assert.deepEqual(peer.text(daemon).match(/(?<!full_message":")line \d+/g), SHARING);
    }
    assert.ok(Math.max(...(peer.sizes?.() ?? [])) <= MAX_BYTES);
    if (type === "elasticsearch") assert.equal(new Set(peer.text().match(/"_id":"[^"]+"/g)).size, 30_000);
    checkMemory();
  });
}

for (const type of ["http", "socket"]) {
  test(`${type} renders 500,000 empty records`, async (t) => {
    const peer = await TEXT_SINKS[type](t);
    const box = relay(t, { sinks: [{ type, ...peer.sink, format: "-#{message}" }] });
    const checkMemory = watchMemory(t, await box.start());
    await box.store(EMPTY_RECORDS);
    await until(() => peer.text().includes("last"));
    assert.equal(peer.text().trim().split("\n").length, 500_000);
    checkMemory();
  });
}

test("a record of 250,000 maps reaches a text sink as its bytes, and holds up no other", async (t) => {
  const dense = field(5, field(5, repeated(field(1, field(6)), 250_000)));
  const peer = await overHttp(t);
  const box = relay(t, { sinks: [{ type: "http", ...peer.sink, format: "json" }] });
  const checkMemory = watchMemory(t, await box.start());
  await box.store(field(1, field(2, logRecord("first"), field(2, dense), logRecord("last"))));
  await untilSettled(box, { delivered: 3 });
  const [first, kept, last] = peer.text().split("\n").filter(Boolean).map(JSON.parse);
  assert.deepEqual([first.message, last.message], ["first", "last"]);
  assert.ok(Buffer.from(kept.message, "base64").equals(dense));
  assert.match(kept.fields["logjet.malformed"], /more than 200000 elements/);
  checkMemory();
});

test("cat prints both kinds of record a part at a time", async (t) => {
  const box = relay(t);
  const daemon = await box.start();
  await box.store(SHARING_A_RESOURCE, EMPTY_RECORDS);
  await daemon.stop();
  const cat = launch(t, [...LJD, "cat", "--json", "-c", box.config]);
  const checkMemory = watchMemory(t, cat);
  assert.equal(await cat.exited, 0);
  assert.equal(cat.stdout.split("\n").length - 1, 530_000);
  checkMemory();
});

test("cat reads a record of 170,000 resources backwards a part at a time", async (t) => {
  const box = relay(t);
  const daemon = await box.start();
  await box.store(FILTERED["170,000 resources"][0]);
  await daemon.stop();
  const cat = launch(t, [...LJD, "cat", "-n", "169999", "-c", box.config]);
  const checkMemory = watchMemory(t, cat);
  assert.equal(await cat.exited, 0);
  assert.equal(cat.stdout.split("\n").length - 1, 169_999);
  checkMemory(64);
});
