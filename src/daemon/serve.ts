import type { Config } from "../config/config.ts";
import { createStages } from "../config/filter-keys.ts";
import { Delivery } from "../delivery/delivery.ts";
import { intoQuarantine } from "../delivery/set-aside.ts";
import { StoreSource } from "../delivery/store-source.ts";
import { Admission } from "../ingest/admission.ts";
import { Filters } from "../ingest/filters.ts";
import { SIGNALS } from "../otlp/signal.ts";
import { ReplayListener } from "../replay/listener.ts";
import { Checkpoints, checkpointsPath } from "../store/checkpoints.ts";
import { FileStore } from "../store/file-store.ts";
import { MemoryStore } from "../store/memory-store.ts";
import type { Position } from "../store/position.ts";
import { Quarantine } from "../store/quarantine.ts";
import { logAbout } from "../system/log.ts";
import { sleep } from "../system/waiting.ts";
import { Parts, type Platform, type Running } from "./lifetime.ts";

/** Under load, this is what turns many small records into few requests. */
const PACE_MS = 100;

const LOOK_MS = 20;
/** What is only in memory gets this long, on shutdown, to be delivered. */
const LAST_CHANCE_MS = 2000;

/** Resolves once every listener is bound. */
export function startServing(config: Config, { files, clock, log }: Platform): Promise<Running> {
  return Parts.start(log, async (parts) => {
    for (const caution of config.cautions) log.warn(caution);
    const store = config.buffer ? new MemoryStore(config.buffer, log) : await FileStore.open(files, config.file, log);
    parts.stage({ stop: () => store.close() });
    const withRoomFor = store instanceof FileStore ? store.withRoomFor.bind(store) : undefined;
    const quarantine = new Quarantine({
      files,
      location: config.file,
      maxBytes: config.file.maxQuarantine,
      log,
      withRoomFor,
    });

    const readers = parts.stage();
    const sinks: { delivery: Delivery; position: Position }[] = [];
    for (const { name, create, delivery: options } of config.sinks) {
      const sinkLog = logAbout(`sink "${name}"`, log);
      const sink = await create({ log: sinkLog, streamId: store.streamId });
      const setAside = intoQuarantine(quarantine, name, sinkLog);
      const delivery = new Delivery(sink, { ...options, paceMs: PACE_MS, setAside, log: sinkLog });
      sinks.push({ delivery, position: store.addReader(name, delivery.signals) });
      readers.push(delivery);
    }
    const replay = config.replay && new ReplayListener(config.replay, store, logAbout("replay", log));
    if (replay) readers.push(replay);
    if (sinks.length === 0)
      log.info(`no sinks are configured, so records ${replay ? "wait for a bridge" : "are stored and not sent"}`);
    await store.start();
    const positions = sinks.map(({ position }) => position);
    if (config.buffer) parts.stage({ stop: () => untilDelivered(positions, LAST_CHANCE_MS) });

    const { environment } = config;
    const stages = await createStages(config.filters, environment, log);
    const inputs = parts.stage();
    const admission = new Admission(config.admission, store, clock, log.plain);
    for (const { name, common, filters: own, create } of config.inputs) {
      const inputLog = logAbout(`input "${name}"`, log);
      const filters = new Filters([...(await createStages(own, environment, inputLog)), ...stages], clock, inputLog);
      const intake = admission.intakeFor(name, common, filters, inputLog);
      // A position that outlived a buffer would skip lines that died with it.
      const openCheckpoints = (): Checkpoints =>
        new Checkpoints(files, config.buffer ? undefined : checkpointsPath(config.file, name), inputLog);
      inputs.push(await create({ intake, filters, environment, log: inputLog, openCheckpoints }));
    }
    if (config.inputs.length === 1 && config.inputs[0]?.type === "stdin")
      parts.ended = inputs[0]?.ended?.then(() => untilDelivered(positions));
    await replay?.listen();
    for (const { delivery, position } of sinks)
      void delivery.run((signal) => new StoreSource(store, position, signal, true));
  });
}

async function untilDelivered(positions: Position[], mostMs = Number.POSITIVE_INFINITY): Promise<void> {
  const isPending = (position: Position): boolean => SIGNALS.some((signal) => position.pending(signal) > 0);
  for (let waitedMs = 0; waitedMs < mostMs && positions.some(isPending); waitedMs += LOOK_MS) await sleep(LOOK_MS);
}
