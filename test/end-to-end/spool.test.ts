import assert from "node:assert/strict";
import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { noise, numbered, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { blocksIn } from "../support/reference-format.ts";

const FIVE = ["1", "2", "3", "4", "5"];

/** Five records as five blocks, with the daemon stopped and the destination down. */
async function fiveBlocks(t, keys = {}, signal = "SIGTERM") {
  const collector = await httpCollector(t, { down: true });
  const ljd = relay(t, { sinks: [{ type: "otlp", url: collector.url }], ...keys });
  const daemon = await ljd.start();
  await ljd.store(...FIVE.map((line) => logs(line)));
  await daemon.stop(signal);
  await collector.up();
  return { ljd, collector, segment: join(ljd.spool, "bar.logjet") };
}

for (const signal of ["SIGTERM", "SIGKILL"]) {
  test(`a torn tail after ${signal} costs its block, gives one notice, and its sequence is not used again`, async (t) => {
    const { ljd, collector, segment } = await fiveBlocks(t, {}, signal);
    truncateSync(segment, statSync(segment).size - 7);
    const daemon = await ljd.start();
    await ljd.store(logs("6"));
    const [, seq] = /seq=(\d+)/.exec((await ljd.run("inspect", join(ljd.spool, "bar-1.logjet"))).stdout);
    await collector.expectSurvivors(["1", "2", "3", "4", "6"]);
    assert.ok(Number(seq) > 5);
    assert.equal(daemon.logged(/bar.logjet: a block is cut short/).length, 1);
  });
}

test("zeros after the last block are no damage", async (t) => {
  const { ljd, collector, segment } = await fiveBlocks(t);
  appendFileSync(segment, Buffer.alloc(4096));
  const daemon = await ljd.start();
  await ljd.store(logs("6"));
  await collector.expect([...FIVE, "6"]);
  assert.deepEqual(daemon.logged(/skipping|lost/), []);
});

for (const [index, codec] of [
  [2, "lz4"],
  [0, "zstd"],
  [4, "none"],
]) {
  test(`${codec}: a flipped byte in block ${index + 1} costs that block, and the loss is counted`, async (t) => {
    const { ljd, collector, segment } = await fiveBlocks(t, { "file.codec": codec });
    const bytes = readFileSync(segment);
    assert.equal(blocksIn(bytes)[0].codec, ["none", "lz4", "zstd"].indexOf(codec));
    bytes[blocksIn(bytes)[index].end - 10] ^= 1;
    writeFileSync(segment, bytes);
    assert.match(
      (await ljd.run("inspect", segment)).lines.at(-1),
      /^stats blocks_ok=4 blocks_bad=1 bytes_skipped=\d+ records_ok=4$/,
    );
    const daemon = await ljd.start();
    await collector.expectSurvivors(FIVE.toSpliced(index, 1));
    await daemon.untilLogged(/sink "otlp": lost 1 log record/);
  });
}

for (const ruin of [Buffer.alloc(0), Buffer.alloc(64)]) {
  test(`starts when every state file is ${ruin.length} zero bytes, and overwrites no segment`, async (t) => {
    const collector = await httpCollector(t, { answer: ({ texts }) => (texts.includes("4") ? 503 : undefined) });
    const ljd = relay(t, { sinks: [{ type: "otlp", url: collector.url }] });
    const first = await ljd.start();
    await ljd.store(logs(["1", "2", "3"]));
    await collector.expect(["1", "2", "3"]);
    await ljd.store(logs("4"), logs("5"));
    await first.stop();
    const before = readFileSync(join(ljd.spool, "bar.logjet"));
    for (const name of readdirSync(ljd.spool))
      if (!name.endsWith(".logjet")) writeFileSync(join(ljd.spool, name), ruin);
    collector.answer = () => undefined;
    await ljd.start();
    await ljd.store(logs("6"));
    await collector.expectAtLeastOnce([...FIVE, "6"]);
    assert.deepEqual(readFileSync(join(ljd.spool, "bar.logjet")).subarray(0, before.length), before);
  });
}

test("foreign files and directories in the spool stop nothing, and stay as they are", async (t) => {
  const { ljd, collector } = await fiveBlocks(t, { "file.size": "1b" });
  writeFileSync(join(ljd.spool, "bar-5.logjet"), noise(100_000));
  mkdirSync(join(ljd.spool, "bar-6.logjet"));
  const daemon = await ljd.start();
  await ljd.store(logs("6"));
  await collector.expect([...FIVE, "6"]);
  await daemon.stop();
  assert.deepEqual(
    readdirSync(ljd.spool).filter((name) => name.endsWith(".logjet")),
    ["bar-5.logjet", "bar-6.logjet"],
  );
  assert.equal(readFileSync(join(ljd.spool, "bar-5.logjet"), "utf8"), noise(100_000));
});

test("a second daemon on the same spool is refused, and the files are private", async (t) => {
  const ljd = relay(t);
  await ljd.start();
  await ljd.store(logs("a"));
  const second = await ljd.run("serve");
  assert.deepEqual([second.status, /another ljd is using the spool/.test(second.stderr)], [1, true]);
  for (const name of [".", ...readdirSync(ljd.spool)])
    assert.equal(statSync(join(ljd.spool, name)).mode & 0o077, 0, name);
});

test("at the cap it refuses retryably, discards nothing, and resumes when the destination does", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const ljd = relay(t, { "file.max-total": "256KiB", sinks: [{ type: "otlp", url: collector.url }] });
  const daemon = await ljd.start();
  const lines = numbered(100).map((line, index) => `${line} ${noise(5000, index)}`);
  let stored = 0;
  let reply = await ljd.post(logs(lines[0]));
  while (reply.status === 200) reply = await ljd.post(logs(lines[++stored]));
  assert.deepEqual([reply.status, reply.headers["retry-after"], /file.max-total/.test(reply.text)], [503, "1", true]);
  assert.ok(readdirSync(ljd.spool).reduce((sum, name) => sum + statSync(join(ljd.spool, name)).size, 0) <= 256 * 1024);
  assert.equal((await ljd.post(logs(noise(300_000)))).status, 413);
  await collector.up();
  for (const line of lines.slice(stored)) await until(async () => (await ljd.post(logs(line))).status === 200);
  await collector.expect(lines);
  await daemon.untilLogged(/accepting records again/);
});

test("sequences and times are exact in all 64 bits", async (t) => {
  const ljd = relay(t);
  mkdirSync(ljd.spool);
  writeFileSync(join(ljd.spool, "bar.state"), "9223372036854775809");
  await ljd.start();
  await ljd.store(logs({ body: "a", timeUnixNano: "2211667200000000001" }));
  assert.match(
    (await ljd.run("inspect", ljd.spool)).stdout,
    /type=Logs seq=9223372036854775810 ts=2211667200000000001 /,
  );
  assert.match((await ljd.run("cat")).stdout, /^2040-02-01T00:00:00.000000001Z /);
});
