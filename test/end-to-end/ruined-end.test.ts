import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { blocksIn } from "../support/reference-format.ts";

test("a last block whose header is damaged after a kill is a gap, which is told once", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const box = relay(t, { sinks: [{ name: "cloud", type: "otlp", url: collector.url }] });
  await (await box.start()).stop();
  const ledger = readFileSync(join(box.spool, "bar.ledger"));
  const first = await box.start();
  await box.store(logs(["kept"]), logs(["a", "b"]));
  await first.stop("SIGKILL");
  // The ledger may or may not have been saved just before the kill. This makes it certain that it was not.
  writeFileSync(join(box.spool, "bar.ledger"), ledger);
  const segment = readFileSync(join(box.spool, "bar.logjet"));
  segment[blocksIn(segment).at(-1).offset + 24] ^= 1;
  writeFileSync(join(box.spool, "bar.logjet"), segment);

  await collector.up();
  const second = await box.start();
  await until(async () => (await box.status()).sinks[0].pending === 0);
  assert.match((await box.status()).summary, /In the last day, _spool had a gap/);
  await until(() => collector.texts().length === 2);
  assert.match(collector.texts()[1], /^lost an unknown number of records \(1 gap in bar.logjet\).*before a crash/);
  await second.stop();
  await box.start();
  await box.store(logs(["later"]));
  await until(() => collector.texts().includes("later"));
  const { gaps } = (await box.status()).inputs.find(({ name }) => name === "_spool");
  assert.deepEqual([gaps, collector.texts().length], [1, 3]);
});
