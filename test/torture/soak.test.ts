import assert from "node:assert/strict";
import { test } from "node:test";
import { anonymousMiB } from "../../bench/process.ts";
import { seededRandom, sleep, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay, runProgram } from "../support/ljd.ts";
import { IS_LONG, SEED } from "./form.ts";
import { inputsForSenders, Senders, tallyOf } from "./senders.ts";

const SECONDS = IS_LONG ? 1800 : 24;
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

test(`over ${SECONDS} s with a flapping destination, nothing is lost, and what it holds stays flat`, async (t) => {
  const random = seededRandom(SEED);
  const collector = await httpCollector(t);
  const tally = tallyOf(collector);
  const { inputs, otlp, forward, file } = inputsForSenders();
  const { pid } = (await relay(t, { inputs, sinks: [{ type: "otlp", url: collector.url }] }).start()).child;
  const senders = new Senders(t);
  senders.otlp(otlp, 1, 5);
  senders.forward(forward, 10, 25);
  senders.file(file, 10, 25);

  const samples = [];
  let isListening = true;
  for (let second = 0; second < SECONDS; second++) {
    if (random() < (IS_LONG ? 0.1 : 0.4)) tally.isUp = !tally.isUp;
    if (random() < (isListening ? 0.05 : 0.3)) {
      await (isListening ? collector.down() : collector.up());
      isListening = !isListening;
    }
    await sleep(1000);
    const open = (await runProgram(["ls", "-l", `/proc/${pid}/fd`])).lines.filter((line) => line.includes("->"));
    const segments = open.filter((line) => line.includes(".logjet")).length;
    samples.push({ memory: anonymousMiB(pid), segments, files: open.length - segments });
  }
  await senders.stop();
  tally.isUp = true;
  if (!isListening) await collector.up();
  await until(
    () => tally.missingOf(senders).length === 0,
    () => `${tally.missingOf(senders).length} records`,
  );
  assert.deepEqual([tally.altered, tally.notices], [[], 0]);

  const quarters = (key) =>
    [0, 1, 2, 3].map((index) =>
      median(samples.slice((index * SECONDS) / 4, ((index + 1) * SECONDS) / 4).map((each) => each[key])),
    );
  const [memory, files] = [quarters("memory"), quarters("files")];
  t.diagnostic(
    `${senders.acknowledged.length} records; by quarter, MiB ${memory.map((each) => each.toFixed(1))} and open files besides segments ${files}`,
  );
  // Up to 16 segments are kept open while a backlog is read, and one to write.
  assert.ok(Math.max(...quarters("segments")) <= 17);
  assert.ok(files[3] <= files[1] + 4);
  // The runtime is still compiling throughout the short form.
  if (IS_LONG) assert.ok(memory[3] <= memory[1] * 1.1);
});
