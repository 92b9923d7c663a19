// Each byte of a small spool is damaged in turn, and the daemon delivers what it can. The short form takes a sample.
import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { scratch } from "../support/basics.ts";
import { ljd, relay, writeConfig } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { blocksIn } from "../support/reference-format.ts";
import { IS_LONG, SEED } from "./form.ts";

const BLOCKS = [["door open", "door shut"], ["pump on"], ["pump off", "tank low"]];
const STEP = IS_LONG ? 1 : 29;
const sampled = (length) => Array.from({ length }, (_, index) => index).filter((index) => (index + SEED) % STEP === 0);

async function spoolOf(t, codec) {
  const box = relay(t, { "file.codec": codec, sinks: [{ name: "out", type: "otlp", url: "127.0.0.1:1" }] });
  const daemon = await box.start();
  await box.store(...BLOCKS.map((lines) => logs(lines)));
  await daemon.stop();
  const segment = readFileSync(join(box.spool, "bar.logjet"));
  assert.equal(blocksIn(segment).length, BLOCKS.length);
  return { directory: box.spool, segment, blocks: blocksIn(segment) };
}

/** What a daemon delivers from a copy of the spool in which one file has these bytes, and how many it says are lost. */
async function deliveredWith(directory, name, bytes) {
  const copy = scratch();
  cpSync(directory, copy, { recursive: true });
  writeFileSync(join(copy, name), bytes);
  const config = writeConfig({
    "file.path": copy,
    inputs: [{ type: "stdin" }],
    sinks: [{ name: "out", type: "stdout", format: "#{message}" }],
  });
  const { status, lines, stderr } = await ljd(["-c", config], { input: "" });
  assert.equal(status, 0, stderr);
  const lost = [...stderr.matchAll(/lost (\d+) log record/g)].reduce((sum, [, count]) => sum + Number(count), 0);
  return { lines: lines.filter((line) => !line.startsWith("lost ")), lost };
}

const flipped = (bytes, at) => Buffer.from(bytes).fill(bytes[at] ^ (1 << (at % 8)), at, at + 1);
const expecting = (keeps) => {
  const lines = BLOCKS.filter((_, index) => keeps(index)).flat();
  return { lines, lost: BLOCKS.flat().length - lines.length };
};

for (const codec of ["lz4", "zstd"]) {
  test(`${codec}: a flipped byte costs its own block, which is counted, and alters no record`, async (t) => {
    const { directory, segment, blocks } = await spoolOf(t, codec);
    for (const at of sampled(segment.length)) {
      const expected = expecting((index) => at < blocks[index].offset || at >= blocks[index].end);
      assert.deepEqual(await deliveredWith(directory, "bar.logjet", flipped(segment, at)), expected, `at ${at}`);
    }
    t.diagnostic(`${sampled(segment.length).length} flips`);
  });
}

test("every whole block before a cut survives it", async (t) => {
  const { directory, segment, blocks } = await spoolOf(t, "lz4");
  for (const length of sampled(segment.length)) {
    const expected = expecting((index) => blocks[index].end <= length);
    assert.deepEqual(
      await deliveredWith(directory, "bar.logjet", segment.subarray(0, length)),
      expected,
      `at ${length}`,
    );
  }
  t.diagnostic(`${sampled(segment.length).length} cuts`);
});

test("a flipped byte in any other file of the spool costs nothing", async (t) => {
  const { directory } = await spoolOf(t, "lz4");
  for (const name of readdirSync(directory).filter((each) => each !== "bar.logjet")) {
    const bytes = readFileSync(join(directory, name));
    // A slot is mostly zeros, which are all alike.
    for (const at of sampled(bytes.length).filter(
      (each) => (bytes[each] !== 0 && (IS_LONG || each % 3 === 0)) || each % 997 === 0,
    ))
      assert.deepEqual(
        await deliveredWith(directory, name, flipped(bytes, at)),
        expecting(() => true),
        `${name} at ${at}`,
      );
  }
});
