import type { Config } from "../config/config.ts";
import { Delivery } from "../delivery/delivery.ts";
import { intoQuarantine } from "../delivery/set-aside.ts";
import { StoreSource } from "../delivery/store-source.ts";
import { Gate } from "../ingest/gate.ts";
import { Intake } from "../ingest/intake.ts";
import { FileStore } from "../store/file-store.ts";
import { Quarantine } from "../store/quarantine.ts";
import type { Clock } from "../system/clock.ts";
import type { Files } from "../system/files.ts";
import { type Log, logAbout } from "../system/log.ts";
import { Parts, type Running } from "./lifetime.ts";

/** Under load, this is what turns many small records into few requests. */
const PACE_MS = 25;

/** What the daemon stands on. Tests bring their own. */
export interface Platform {
  files: Files;
  clock: Clock;
  log: Log;
}

/** Resolves once every listener is bound. */
export function startServing(config: Config, { files, clock, log }: Platform): Promise<Running> {
  return Parts.start(log, async (parts) => {
    const store = await FileStore.open(files, config.file, log);
    parts.stage({ stop: () => store.close() });
    const quarantine = new Quarantine({
      files,
      location: config.file,
      maxBytes: config.file.maxQuarantine,
      log,
      withRoomFor: (bytes, write) => store.withRoomFor(bytes, write),
    });

    const deliveries = parts.stage();
    const lanes: (() => Promise<void>)[] = [];
    for (const { name, create, waitMs, maxBytes } of config.sinks) {
      const sinkLog = logAbout(`sink "${name}"`, log);
      const sink = await create({ log: sinkLog });
      const position = store.addReader(name, sink.signals);
      const setAside = intoQuarantine(quarantine, name, sinkLog);
      const delivery = new Delivery(sink, { waitMs, paceMs: PACE_MS, maxBytes, setAside, log: sinkLog });
      deliveries.push(delivery);
      for (const signal of new Set(sink.signals))
        lanes.push(() => delivery.run(signal, new StoreSource(store, position, signal, true)));
    }
    if (config.sinks.length === 0) log.info("no sinks are configured, so records are stored and not sent");
    await store.start();

    const inputs = parts.stage();
    const admission = { store, clock, gate: new Gate(config.maxInflightBytes), resource: config.resource };
    for (const { name, limits, create } of config.inputs) {
      inputs.push(await create({ intake: new Intake(name, limits, admission), log: logAbout(`input "${name}"`, log) }));
    }
    for (const run of lanes) void run();
  });
}
