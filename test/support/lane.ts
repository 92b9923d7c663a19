// One route on a store in memory, in virtual time. Importing this replaces the timers of the whole test process.
import assert from "node:assert/strict";
import { follow } from "../../src/delivery/order.ts";
import { prepareSink } from "../../src/delivery/prepared-sink.ts";
import { Route } from "../../src/delivery/route.ts";
import { sleep } from "../../src/system/waiting.ts";
import { recordingLog, seededRandom } from "./basics.ts";
import { FakeFiles } from "./fake-files.ts";
import { itemsIn } from "./otlp.ts";
import { newRecord, openStore, textsOf } from "./store.ts";
import { VirtualTime } from "./virtual-time.ts";

export const time = new VirtualTime({ after() {} });
// For the backoff's jitter.
Math.random = seededRandom(1);

export const REFUSED = { kind: "bad-data", reason: "400 from test" };
export const refuses = (pattern) => (texts) => texts.some((text) => pattern.test(text)) && REFUSED;

/** Lets time pass until the condition holds, which it must within two days. */
export async function until(holds) {
  await time.pass(2 * 86_400_000, holds);
  assert.ok(holds(), `it never came to ${holds}`);
}

/**
 * A store with these records in it, delivering to a sink that answers as `judge(texts, items, signal)` says. A request
 * takes `latencyMs`, and sends its payload and `overheadBytes`, unless its outcome says that the link `isDown`.
 */
export async function rig(t, records, judge, settings = {}) {
  const { files = new FakeFiles(), waitMs, signals = ["logs"], latencyMs = 0, overheadBytes = 300 } = settings;
  const { store, position } = settings.opened ?? (await finished(openStore(files, settings.store)));
  const appended = signals.flatMap((signal) => records.map((lines) => store.append(newRecord(lines, signal))));
  await finished(Promise.all(appended));
  const state = { store, position, judge, requests: [], delivered: [], aside: [], log: recordingLog() };
  const create = ({ traffic }) => ({
    signals,
    gatherMs: settings.gatherMs,
    async send({ signal, records }) {
      const body = Buffer.concat(records.map(({ payload }) => payload));
      const items = itemsIn(signal, body);
      const texts = items.map((item) => item.body?.stringValue ?? item.name);
      if (latencyMs > 0) await sleep(latencyMs);
      state.requests.push(texts);
      const outcome = state.judge(texts, items, signal) || { kind: "delivered" };
      if (!outcome.isDown) traffic.add(body.length + overheadBytes);
      if (outcome.kind === "delivered") state.delivered.push(...texts);
      return outcome;
    },
    close() {},
  });
  const keep = async (refused) => void state.aside.push(...(refused[0].flaw ? ["flawed"] : textsOf(refused)));
  const batching = { waitMs, maxRecords: 10_000, urgentSeverity: 17, maxBytes: settings.maxBytes ?? 512 * 1024 };
  const parts = {
    paceMs: settings.paceMs ?? 0,
    clock: { wallMs: () => time.nowMs },
    logOf: () => state.log,
    setAsideFor: () => settings.setAside ?? keep,
  };
  const route = new Route(
    await prepareSink({ name: "sink", batching, create, ...settings.config }, parts),
    position,
    parts,
  );
  position.when = settings.config?.when;
  void follow(route, store, position);
  const stop = () => finished(route.stop());
  t?.after(stop);
  return Object.assign(state, {
    route,
    stop,
    /** Stores each as a record of its own. */
    add: (...more) => finished(Promise.all(more.map((lines) => store.append(newRecord(lines))))),
    settled: () => until(() => signals.every((signal) => position.after(signal) >= store.head.newest[signal])),
  });
}

/** Lets time pass until the work is done. */
export async function finished(work) {
  let isDone = false;
  const result = work.finally(() => {
    isDone = true;
  });
  await until(() => isDone);
  return result;
}
