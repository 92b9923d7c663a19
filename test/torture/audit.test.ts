// Plays seeded field events against the real executable. Its one rule: every line either arrives or is covered by a
// counted loss or gap, and `status` never claims more. `SEED=N SEQUENCES=1` plays one sequence again.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { seededRandom, sleep, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { Books } from "./audit/books.ts";
import { Device } from "./audit/device.ts";
import { Journal, LogFile, Otlp, ROTATIONS, Syslog } from "./audit/sources.ts";
import { IS_LONG, SEED } from "./form.ts";

const SEQUENCES = Number(process.env.SEQUENCES ?? (IS_LONG ? 500 : 10));
const EVENTS_IN_A_SEQUENCE = 12;
const CAP_KIB = 256;
const HOUR = 3600;

async function play(t, seed) {
  const random = seededRandom(seed);
  const oneOf = (choices) => choices[Math.floor(random() * choices.length)];
  const books = new Books();
  const collector = await httpCollector(t);
  let isLinkUp = true;
  collector.answer = ({ texts }) => (isLinkUp ? books.receive(texts) : 503);

  const device = await Device.make(t);
  const scheme = ROTATIONS[seed % ROTATIONS.length];
  const [file, journal, syslog, otlp] = [new LogFile(device, scheme), new Journal(device), new Syslog(), new Otlp()];
  const sources = [file, journal, syslog, otlp];
  const onFull = oneOf(["block", "block", "drop-oldest"]);
  const isJournalVolatile = random() < 0.5;
  const history = [scheme, onFull, isJournalVolatile ? "volatile journal" : "persistent journal"];

  // Each revision changes every input and the sink, so that a reload restarts them all.
  let revision = 0;
  const configure = () =>
    device.configure({
      "file.max-total": CAP_KIB,
      "file.on-full": onFull,
      inputs: sources.map(({ input }) => (input.type === "otlp-http" ? input : { ...input, tag: `r${revision}` })),
      sinks: [{ type: "otlp", url: collector.url, "wait-for-clock": 0, "timeout-ms": 60_000 + revision++ }],
    });
  const writeSome = async () => {
    for (const source of sources) await books.write(source, 1 + Math.floor(random() * 30), 60);
  };
  const end = async (signal) => {
    await device.stop(signal);
    syslog.daemonEnded();
  };
  const powerCut = async () => {
    await end("SIGKILL");
    if (isJournalVolatile) journal.erase();
    const nowSeconds = Math.floor(Date.now() / 1000);
    device.reboot(oneOf([-90, 90, -6 * HOUR, 6 * HOUR, HOUR - nowSeconds]));
    await writeSome();
  };
  const rotate = async (times) => {
    for (let left = times; left > 0; left--) {
      await books.write(file, 10, 60);
      file.rotate();
    }
  };

  const events = {
    pause: () => sleep(1200),
    outage: async () => {
      isLinkUp = false;
    },
    "link returns": async () => {
      isLinkUp = true;
    },
    async "spool fills"() {
      isLinkUp = false;
      for (let kib = 0; kib < 2 * CAP_KIB && (await books.write(otlp, 16, 1000)); kib += 16);
      // More than the inputs hold in memory, so that they have to stop reading.
      for (const source of [file, oneOf([journal, syslog])]) await books.write(source, 700, 1000);
    },
    rotation: () => rotate(1),
    "two rotations": () => rotate(2),
    "five rotations": () => rotate(5),
    kill: () => end("SIGKILL").then(() => device.start()),
    stop: () => end("SIGTERM"),
    start: () => device.start(),
    reboot: () => powerCut().then(() => device.start()),
    async "late mount"() {
      await powerCut();
      await device.unmountCard();
      await device.start();
      await writeSome();
      await sleep(random() * 1500);
      await device.mountCard();
      await writeSome();
    },
    async reload() {
      configure();
      if (device.daemon) await device.run("reload");
    },
  };

  const firstLine = async () => (await device.run("status")).lines[0];
  const counts = async () => JSON.parse((await device.run("status", "--json")).stdout);
  const explain = (lines, status) =>
    `${lines.length} lines, from ${lines[0]?.text.split(" ")[0]} to ${lines.at(-1)?.text.split(" ")[0]}, after: ` +
    `${history.join(", ")}\n${JSON.stringify(status)}\n${device.daemon?.stderr}`;

  /** A line may still be on its way to the daemon, unseen by it. So a false claim is one that lasts. */
  const checkClaim = async () => {
    books.noteGaps(await counts());
    await until(
      async () => !(await firstLine()).startsWith("Everything has got out") || books.missing.length === 0,
      () => `status to stop saying that everything has got out, which it says without ${explain(books.missing)}`,
    );
  };

  configure();
  await device.start();
  await writeSome();
  // What happens before the daemon has ever seen a source is not its loss.
  await until(
    () => books.missing.length === 0,
    () => explain(books.missing),
  );
  await end("SIGTERM").then(() => device.start());
  for (let step = 0; step < EVENTS_IN_A_SEQUENCE; step++) {
    const event = oneOf(Object.keys(events));
    history.push(event);
    await events[event]();
    if (random() < 0.3) await checkClaim();
    await writeSome();
    await sleep(random() * 100);
  }

  isLinkUp = true;
  await device.start();
  let status;
  const isSettled = async () => {
    await sleep(300);
    status = await counts();
    const stateOf = (source) => status.inputs.find(({ name }) => name === source.name).state;
    const isIdle = status.sinks[0].pending === 0 && sources.every((source) => stateOf(source) === "ok");
    return isIdle && books.unexplainedBy(status).length === 0;
  };
  await until(isSettled, () => `the arrival or the counting of ${explain(books.unexplainedBy(status), status)}`);
  books.assertNothingAltered();
  const { store, inputs, sinks } = status;
  assert.equal(
    inputs.reduce((sum, { accepted }) => sum + accepted, 0),
    store.accepted,
  );
  if (books.missing.length > 0) {
    assert.match(await firstLine(), /lost records|had a gap/, explain(books.missing, status));
    await until(() => books.notices.length > 0, "a notice of the loss");
  }
  await device.stop("SIGTERM");
  return { ...books.summary, lost: sinks[0].lost, gaps: inputs.reduce((sum, { gaps = 0 }) => sum + gaps, 0) };
}

describe("every line arrives or is covered by a counted loss or gap", { concurrency: IS_LONG ? 6 : 3 }, () => {
  for (let seed = SEED; seed < SEED + SEQUENCES; seed++)
    test(`sequence ${seed}`, async (t) => t.diagnostic(JSON.stringify(await play(t, seed))));
});
