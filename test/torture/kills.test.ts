import assert from "node:assert/strict";
import { test } from "node:test";
import { seededRandom, sleep, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay } from "../support/ljd.ts";
import { IS_LONG, SEED } from "./form.ts";
import { inputsForSenders, Senders, tallyOf } from "./senders.ts";

const KILLS = IS_LONG ? 1000 : 15;

test(`through ${KILLS} kills, all that OTLP, Fluent forward and a tailed file brought arrives, and the ledger adds up`, async (t) => {
  const random = seededRandom(SEED);
  const collector = await httpCollector(t);
  const tally = tallyOf(collector);
  const { inputs, otlp, forward, file } = inputsForSenders();
  const box = relay(t, { inputs, sinks: [{ type: "otlp", url: collector.url }] });
  let daemon = await box.start();
  const senders = new Senders(t);
  const startedAt = performance.now();
  senders.otlp(otlp, 5, 12);
  senders.forward(forward, 5, 12);
  senders.file(file, 5, 15);

  let mostRepeats = 0;
  for (let kill = 0; kill < KILLS; kill++) {
    const before = tally.repeats;
    await sleep(random() * 1400);
    await daemon.stop("SIGKILL");
    mostRepeats = Math.max(mostRepeats, tally.repeats - before);
    daemon = await box.start();
  }
  await senders.stop();
  const perSecond = (senders.acknowledged.length * 1000) / (performance.now() - startedAt);

  await until(
    () => tally.missingOf(senders).length === 0,
    () => `${tally.missingOf(senders).slice(0, 5)} and more`,
  );
  const {
    store,
    inputs: counts,
    sinks,
  } = await until(() => box.status().then((each) => each.sinks[0].pending === 0 && each));
  assert.deepEqual(tally.altered, []);
  assert.deepEqual([counts.length, counts.reduce((sum, { accepted }) => sum + accepted, 0)], [3, store.accepted]);
  assert.deepEqual([sinks[0].delivered, sinks[0].lost], [store.accepted, 0]);
  t.diagnostic(
    `${senders.acknowledged.length} records at ${Math.round(perSecond)} a second; ${tally.repeats} repeats, at most ${mostRepeats} after one kill`,
  );
});
