import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { appliance } from "../support/appliance.ts";
import { noise, numbered, sleep, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { logs } from "../support/otlp.ts";
import { foreignBlock } from "../support/reference-format.ts";
import { replayClient } from "../support/wire.ts";

const helloOf = async (t, box) => {
  const { hello, socket } = await replayClient(t, box.replay);
  socket.destroy();
  return hello;
};

for (const output of ["buffer", "file"]) {
  describe(`output: ${output}`, () => {
    test("sends each client the backlog after its own sequence, and then what arrives", async (t) => {
      const box = appliance(t, { output, "wire.compression": "no" });
      await box.start();
      const { first, last } = await helloOf(t, box);
      await box.storeLines(numbered(3));
      const [all, later] = [
        await replayClient(t, box.replay, { after: 0n }),
        await replayClient(t, box.replay, { after: 2n }),
      ];
      await box.storeLines(["line 3"]);
      assert.deepEqual([first, last, all.hello.first, all.hello.last], [0n, 0n, 1n, 3n]);
      assert.deepEqual(
        [await all.take(4), (await later.next()).codec, await later.take(1)],
        [numbered(4), 0, ["line 3"]],
      );
    });

    test("a stop-and-wait drain removes what it acknowledges, and nothing else", async (t) => {
      const box = appliance(t, { output });
      const daemon = await box.start();
      await box.storeLines(numbered(5));
      const drainer = await replayClient(t, box.replay, { after: 0n, drain: true });
      await drainer.take(2);
      await (await replayClient(t, box.replay, { after: 0n, drain: true })).untilClosed();
      await daemon.untilLogged(/another client is draining/);
      drainer.ack(99n);
      await drainer.untilClosed();
      await daemon.untilLogged(/acknowledged 99/);
      const next = await replayClient(t, box.replay, { after: 0n, drain: true });
      assert.deepEqual([next.hello.first, await next.take(3)], [3n, numbered(5).slice(2)]);
      await until(async () => (await helloOf(t, box)).last === 0n);
    });
  });
}

test("what is drained stays drained after a restart, under the same stream id; a buffer takes a new one", async (t) => {
  const box = appliance(t);
  const first = await box.start();
  await box.storeLines(numbered(3));
  const drainer = await replayClient(t, box.replay, { after: 0n, drain: true });
  await drainer.take(2);
  await until(async () => (await helloOf(t, box)).first === 3n);
  await first.stop();
  assert.equal(readFileSync(join(box.spool, "bar.state"), "utf8"), "2\n");
  await box.start();
  const reader = await replayClient(t, box.replay, { after: 0n });
  assert.deepEqual(
    [reader.hello.streamId, await reader.take(1), await box.messages()],
    [drainer.hello.streamId, ["line 2"], numbered(3)],
  );

  const inMemory = appliance(t, { output: "buffer" });
  const ids = [];
  for (const _ of [1, 2]) {
    const daemon = await inMemory.start();
    ids.push((await helloOf(t, inMemory)).streamId);
    await daemon.stop();
  }
  assert.notEqual(ids[0], ids[1]);
});

test("takes over the original's spool where its drain had got to", async (t) => {
  const box = appliance(t);
  mkdirSync(box.spool);
  writeFileSync(
    join(box.spool, "bar.logjet"),
    foreignBlock(numbered(3).map((line, index) => ({ seq: BigInt(index + 1), payload: logs(line) }))),
  );
  writeFileSync(join(box.spool, "bar.state"), "1");
  writeFileSync(join(box.spool, "bar.stream-id"), "77");
  await box.start();
  await box.storeLines(["line 3"]);
  const client = await replayClient(t, box.replay, { after: 0n, drain: true });
  assert.deepEqual(
    [client.hello, await client.take(3)],
    [{ streamId: 77n, first: 2n, last: 4n }, numbered(4).slice(1)],
  );
});

test("a buffer keeps its first records and its newest, and counts those between", async (t) => {
  const box = appliance(t, { "buffer.keep": 2, "buffer.messages": 3 });
  const daemon = await box.start();
  await box.storeLines(numbered(10));
  assert.deepEqual(await (await replayClient(t, box.replay, { after: 0n })).take(5), numbered(10).toSpliced(2, 5));
  assert.deepEqual(await (await replayClient(t, box.replay, { after: 4n })).take(1), ["line 7"]);
  await daemon.stop();
  assert.match(daemon.stderr, /5 log records rotated out/);
});

for (const drain of [true, false]) {
  test(`with a sink and replay.drain ${drain}, delivered records ${drain ? "wait for a drain" : "go, and a drain is refused"}`, async (t) => {
    const collector = await httpCollector(t);
    const box = appliance(t, {
      "file.size": "1b",
      "replay.drain": drain,
      sinks: [{ type: "otlp", url: collector.url }],
    });
    const first = await box.start();
    await box.storeLines(numbered(3));
    await collector.expect(numbered(3));
    await first.stop();
    assert.deepEqual(await box.messages(), drain ? numbered(3) : []);
    const second = await box.start();
    const client = await replayClient(t, box.replay, { after: 0n, drain: true });
    if (drain) await client.take(3);
    else await second.untilLogged(/replay.drain is false/);
    await until(async () => (await box.messages()).length === 0);
  });
}

test("closes clients past the cap, and those that stall, but not one that is idle", async (t) => {
  const box = appliance(t, { "replay.max-clients": 2, "replay.client-timeout-ms": 2000 });
  const daemon = await box.start();
  const idle = await replayClient(t, box.replay, { after: 0n });
  const silent = await replayClient(t, box.replay);
  assert.equal((await replayClient(t, box.replay)).hello, undefined);
  await silent.untilClosed();
  await daemon.untilLogged(/no request came/);
  await sleep(500);
  await box.storeLines(["a"]);
  await (await replayClient(t, box.replay, { after: 0n, drain: true })).untilClosed();
  await daemon.untilLogged(/stopped acknowledging/);
  assert.deepEqual([await idle.take(1), (await helloOf(t, box)).first], [["a"], 1n]);
});

test("a client that stops reading is closed, and delays no other", async (t) => {
  const box = appliance(t, { "replay.client-timeout-ms": 3000, "wire.compression": false });
  const daemon = await box.start();
  await replayClient(t, box.replay, { after: 0n });
  await box.storeLines([...Array(40).fill(noise(1000).repeat(900)), "last"]);
  assert.deepEqual(await (await replayClient(t, box.replay, { after: 40n })).take(1), ["last"]);
  await daemon.untilLogged(/stopped reading/);
});

test("bytes that are no request close that connection with one line", async (t) => {
  const box = appliance(t);
  const daemon = await box.start();
  const client = await replayClient(t, box.replay);
  client.socket.write("GET / HTTP/1.1\r\n\r\n");
  await client.untilClosed();
  await daemon.untilLogged(/closed .*marker of a replay request/);
});
