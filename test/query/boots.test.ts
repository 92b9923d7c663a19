import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { loadConfig } from "../../src/config/load.ts";
import { BUILT_IN } from "../../src/daemon/components.ts";
import { Server } from "../../src/daemon/serve.ts";
import { InputAccount } from "../../src/ingest/input-account.ts";
import { Archive } from "../../src/query/archive.ts";
import { bootsIn } from "../../src/query/boots.ts";
import { historyOf } from "../../src/query/marks.ts";
import { Spool } from "../../src/store/spool/spool.ts";
import { savedLedgerOf } from "../../src/store/state/ledger-file.ts";
import { diskFiles } from "../../src/system/files.ts";
import { freeAddress, numbered, ROOT, recordingLog, scratch } from "../support/basics.ts";
import { FakeFiles } from "../support/fake-files.ts";
import { ljd, outputOf, relay, writeConfig } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { foreignBlock } from "../support/reference-format.ts";
import { newRecord, openStore, STORE_OPTIONS } from "../support/store.ts";

const [MINUTE, HOUR] = [60_000, 3_600_000];
const NOON_MS = Date.UTC(2025, 2, 4, 12);

const jsonOf = async (...args) => (await ljd(["boots", "--json", ...args])).lines.map((line) => JSON.parse(line));
const archiveAt = (directory) =>
  new Archive(directory, () => [new Spool(diskFiles, { directory, name: "bar.logjet" }, recordingLog())]);

/** A daemon in a boot of its own, whose clock the test moves. */
async function boot(directory, bootId, offsetMs, sinks = []) {
  const time = { offsetMs, uptimeMs: 10_000, isSynchronized: false };
  const clock = {
    bootId,
    uptimeMs: () => time.uptimeMs,
    wallMs: () => time.offsetMs + time.uptimeMs,
    isSynchronized: () => time.isSynchronized,
    watch: (stepped) => Object.assign(time, { stepped }),
  };
  const path = writeConfig({ "file.path": directory, inputs: [{ type: "otlp-http", listen: freeAddress() }], sinks });
  const config = loadConfig({ path, overrides: [] }, BUILT_IN, "serve");
  const server = await Server.start(config, { files: diskFiles, clock, log: recordingLog() });
  const arrival = () => ({ input: "test", remote: false, bootId, uptimeMs: time.uptimeMs, wallMs: clock.wallMs() });
  return {
    time,
    server,
    account: new InputAccount("serial", server.storage, clock, recordingLog()),
    store: (lines) => server.storage.append(newRecord(lines, "logs", arrival())),
    /** Leaves the files as they are now. */
    async cutPower() {
      const card = scratch();
      await server.storage.save();
      cpSync(directory, card, { recursive: true });
      await server.stop();
      rmSync(directory, { recursive: true });
      cpSync(card, directory, { recursive: true });
    },
  };
}

async function cardOfFourBoots() {
  const card = scratch();
  const first = await boot(card, 0xan << 60n, 0);
  await first.store(["early"]);
  Object.assign(first.time, { uptimeMs: 3 * MINUTE, offsetMs: NOON_MS }).stepped();
  first.time.uptimeMs = HOUR;
  await first.server.stop();

  const second = await boot(card, 0xbn << 60n, NOON_MS + 2 * HOUR);
  second.account.lost(3, "the kernel dropped them");
  second.time.uptimeMs += MINUTE;
  second.account.lost(4, "the kernel dropped them");
  second.time.uptimeMs += MINUTE;
  second.account.gap({ source: "/var/log/app.log", cause: "it was deleted" });
  second.time.uptimeMs = 30 * MINUTE;
  await second.store(["battery low", "last words"]);
  await second.cutPower();

  await (await boot(card, 0xcn << 60n, 0)).cutPower();

  const fourth = await boot(card, 0xdn << 60n, NOON_MS + 4 * HOUR);
  fourth.time.isSynchronized = true;
  await fourth.store(numbered(3));
  await fourth.server.stop();
  return card;
}

test("boots tells each boot's corrected span, its clock and its end, and changes nothing", async () => {
  const card = await cardOfFourBoots();
  const contents = () =>
    readdirSync(card).map((name) => [name, diskFiles.list(card).includes(name) && readFileSync(join(card, name))]);
  const before = contents();
  assert.deepEqual(
    (await jsonOf(card)).map(({ boot, id, from, to, lines, clock, ending }) =>
      [boot, id[0], from, to, lines, clock, ending].join(" "),
    ),
    [
      "-2 a 2025-03-04T12:00:00Z 2025-03-04T13:00:00Z 1 set clean",
      "-1 b 2025-03-04T14:00:00Z 2025-03-04T14:30:00Z 2 plausible unclean",
      " c 1970-01-01T00:00:00Z 1970-01-01T00:00:10Z 0 not-set unclean",
      "0 d 2025-03-04T16:00:00Z 2025-03-04T16:00:10Z 3 set clean",
    ],
  );
  const matching = async (...args) => (await jsonOf(card, ...args)).map(({ boot, lines }) => [boot, lines]);
  assert.deepEqual(await matching("--grep", "battery"), [[-1, 1]]);
  assert.deepEqual(await matching("--since", "2025-03-04T15:00:00Z"), [[0, 0]]);
  for (const width of [32, 76, 80]) {
    const { lines, stdout } = await ljd(["boots", card], { env: { COLUMNS: `${width}` } });
    assert.deepEqual(
      lines.filter((line) => line.length > width),
      [],
    );
    assert.match(stdout, /2025-03-04 14:30:00.*uncleanly/s);
  }
  assert.deepEqual(contents(), before);
});

test("the marks put boots, steps, losses, gaps and damage in order of corrected time", async () => {
  const card = await cardOfFourBoots();
  const segment = readFileSync(join(card, "bar.logjet"));
  segment[segment.indexOf("OTLPBLK!", 1) - 6] ^= 1;
  writeFileSync(join(card, "bar.logjet"), segment);
  const marks = (await historyOf(archiveAt(card))).marks.filter(({ timeMs }) => timeMs >= NOON_MS);
  assert.deepEqual(
    marks.map(({ kind, timeMs }) => `${new Date(timeMs).toISOString().slice(11, 19)} ${kind}`),
    [
      "12:00:00 boot",
      "12:00:10 damage",
      "12:03:00 clock-step",
      "14:00:00 boot",
      "14:00:10 loss",
      "14:02:10 gap",
      "14:30:00 unclean-stop",
      "16:00:00 boot",
    ],
  );
  const loss = marks.find(({ kind }) => kind === "loss");
  assert.equal(loss.text, 'Lost 7 log records over 60 seconds: at input "serial", the kernel dropped them');
});

test("a sink's loss is marked with its name", async () => {
  const card = scratch();
  const { server } = await boot(card, 1n, NOON_MS, [{ type: "null", name: "cloud" }]);
  server.storage.readers.get("cloud").account.lose("logs", "evicted", 1200);
  await server.stop();
  assert.deepEqual(
    (await historyOf(archiveAt(card))).marks.filter(({ kind }) => kind === "loss").map(({ text }) => text),
    ['Lost 1,200 log records for sink "cloud": dropped to make room'],
  );
});

test("a real daemon shows as running, killed or stopped, even when its spool holds no record", async (t) => {
  const box = relay(t);
  const state = async () => (await jsonOf(box.spool)).map(({ ending, kills }) => [ending, kills]);
  const killed = await box.start();
  assert.deepEqual(await state(), [["running", 0]]);
  await killed.stop("SIGKILL");
  assert.deepEqual(await state(), [["unclean", 0]]);
  await (await box.start()).stop();
  assert.deepEqual(await state(), [["clean", 1]]);
});

test("spools of release 0.1.0 and of another program say unknown", async () => {
  const [old, foreign] = [scratch(), scratch()];
  await outputOf(["tar", "xzf", join(ROOT, "test/fixtures/spool-0.1.0.tar.gz"), "-C", old]);
  writeFileSync(join(foreign, "bar.logjet"), foreignBlock([{ seq: 1n, time: 10n ** 18n, payload: logs(["a", "b"]) }]));
  const facts = async (path) =>
    (await jsonOf(path)).map(({ boot, lines, clock, ending }) => [boot, lines, clock, ending]);
  assert.deepEqual(await facts(join(old, "spool")), [[0, 26, "unknown", "unknown"]]);
  assert.deepEqual(await facts(foreign), [[null, 2, "unknown", "unknown"]]);
});

test("the ledger keeps the latest boots, and those whose steps the records need", async () => {
  const card = scratch();
  for (let id = 1n; id <= 20n; id++) {
    const { server, time } = await boot(card, id, id === 1n ? 0 : NOON_MS);
    time.offsetMs = NOON_MS;
    await server.stop();
  }
  const ids = (await bootsIn(archiveAt(card))).map(({ id }) => Number.parseInt(id, 16));
  assert.deepEqual(ids, [1, ...Array.from({ length: 17 }, (_, index) => index + 4)]);
});

for (const [disk, isFull, fileBytes] of [
  ["roomy", false, 16_384],
  ["full", true, 8192],
]) {
  test(`on a ${disk} disk, any number of losses leaves a ledger of ${fileBytes} bytes with the latest`, async () => {
    const files = new FakeFiles();
    const { store } = await openStore(files);
    files.interfere = (_, name) => (isFull && name.startsWith("bar.ledger.") ? "ENOSPC" : undefined);
    for (const why of numbered(100, "x".repeat(200)))
      store.ledger.noteLoss({ noun: "log record", why, items: 1 }, { bootId: "1", uptimeMs: 1, wallMs: 1 });
    await store.close();
    assert.equal(files.stat("/spool/bar.ledger").size, fileBytes);
    assert.match(savedLedgerOf(new Spool(files, STORE_OPTIONS, recordingLog())).incidents[0].why, / 99$/);
  });
}
