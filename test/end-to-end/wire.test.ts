import assert from "node:assert/strict";
import { test } from "node:test";
import { freeAddress, noise, numbered, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay, startDaemon, writeConfig } from "../support/ljd.ts";
import { logs, metrics } from "../support/otlp.ts";
import { littleEndian } from "../support/reference-format.ts";
import { openSocket, replayClient, sendAndClose, wireFrame } from "../support/wire.ts";

function wireRelay(t, keys = {}) {
  const listen = freeAddress();
  return { ...relay(t, { inputs: undefined, "ingest.listen": listen, "replay.listen": "off", ...keys }), listen };
}

/** An LZ4 block of literals only. */
const lz4Literals = (plain) =>
  Buffer.concat([littleEndian(plain.length, 4), Buffer.from([0xf0, plain.length - 15]), plain]);

test("by default it takes wire records into memory, gives them its own sequences, and replays them", async (t) => {
  const [listen, replay] = [freeAddress(), freeAddress()];
  const daemon = await startDaemon(t, writeConfig({ "ingest.listen": listen, "replay.listen": replay }));
  await sendAndClose(
    listen,
    wireFrame("a", { seq: 900n, time: 2n ** 63n }),
    wireFrame(lz4Literals(logs("b")), { codec: 1, type: 4 }),
    wireFrame(metrics("m"), { type: 2 }),
  );
  const client = await replayClient(t, replay, { after: 0n });
  assert.deepEqual(await client.next(), { type: 1, codec: 1, seq: 1n, time: 2n ** 63n, text: "a" });
  assert.deepEqual(
    [await client.next(), await client.next()].map(({ type, seq, text }) => [type, seq, text]),
    [
      [4, 2n, "b"],
      [2, 3n, "m"],
    ],
  );
  assert.match(daemon.stderr, /no sinks are configured/);
});

test("a bad frame closes its connection with one line, and keeps what came before it", async (t) => {
  const ljd = wireRelay(t, { "ingest.max-batch-bytes": 1000, "ingest.overload-report-ms": 0 });
  const daemon = await ljd.start();
  const wrongCrc = wireFrame("x");
  wrongCrc[40] ^= 1;
  const cases = [
    [/marker/, Buffer.from("GET / HTTP/1.1\r\n")],
    [/CRC/, wrongCrc],
    [/over the limit of 1000/, wireFrame(noise(1001))],
    [/unknown type/, wireFrame("x", { type: 9 })],
    [/does not unpack/, wireFrame(Buffer.from([50, 0, 0, 0, 0xff]), { codec: 1 })],
    [/not an OTLP logs request/, wireFrame(Buffer.from("plain text"))],
  ];
  for (const [index, [cause, bad]] of cases.entries()) {
    await sendAndClose(ljd.listen, wireFrame(`line ${index}`), bad, wireFrame("after"));
    await daemon.untilLogged(cause);
  }
  await sendAndClose(ljd.listen, wireFrame("line 6"), wireFrame("cut").subarray(0, 40));
  await daemon.untilLogged(/ended in the middle of a record/);
  assert.deepEqual(
    [await ljd.messages(), daemon.logged(/closed /).length, daemon.logged(/overload/)],
    [numbered(7), 7, []],
  );
});

for (const store of [{ "file.max-total": 128 }, { output: "buffer", "buffer.messages": 5 }]) {
  test(`a sender that outruns a full store is paused, and loses nothing (${Object.keys(store)})`, async (t) => {
    const collector = await httpCollector(t, { down: true });
    const ljd = wireRelay(t, { ...store, sinks: [{ type: "otlp", url: collector.url }] });
    const daemon = await ljd.start();
    const lines = numbered(150).map((line, index) => `${line} ${noise(index % 2 ? 10 : 4000, index)}`);
    const sending = sendAndClose(ljd.listen, ...lines.map((line) => wireFrame(line)));
    await daemon.untilLogged(/refusing records/);
    await collector.up();
    await Promise.all([sending, collector.expect(lines)]);
  });
}

test("idle and half-sent connections lock nobody out, and what was sent before SIGTERM is kept", async (t) => {
  const ljd = wireRelay(t, { "ingest.max-clients": 1 });
  const daemon = await ljd.start();
  const [idle, halfway] = [await openSocket(t, ljd.listen), await openSocket(t, ljd.listen)];
  halfway.write(wireFrame("line 1").subarray(0, 20));
  await sendAndClose(ljd.listen, wireFrame("line 0"));
  halfway.write(wireFrame("line 1").subarray(20));
  await until(async () => (await ljd.messages()).length === 2);
  await new Promise((resolve) => idle.write(wireFrame("line 2"), resolve));
  assert.equal(await daemon.stop(), 0);
  assert.deepEqual(await ljd.messages(), numbered(3));
});

test("what a full store could not take by shutdown is counted", async (t) => {
  const ljd = wireRelay(t, { "file.max-total": 64 });
  const daemon = await ljd.start();
  const socket = await openSocket(t, ljd.listen);
  await new Promise((resolve) =>
    socket.write(Buffer.concat(numbered(60).map((_, index) => wireFrame(noise(1500, index)))), resolve),
  );
  await daemon.untilLogged(/refusing records/);
  await daemon.stop();
  const lost = daemon.logged(/lost \d+ item/).reduce((sum, line) => sum + Number(/lost (\d+)/.exec(line)[1]), 0);
  assert.equal((await ljd.messages()).length + lost, 60);
});
