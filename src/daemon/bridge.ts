import type { Config } from "../config/config.ts";
import { collectorConfigs } from "../config/delivery-keys.ts";
import { type UpstreamEntry, upstreamName } from "../config/replay-keys.ts";
import { Delivery } from "../delivery/delivery.ts";
import { intoQuarantine } from "../delivery/set-aside.ts";
import { MIB } from "../options/values.ts";
import { BridgeState } from "../replay/bridge-state.ts";
import { Upstream, type UpstreamOptions } from "../replay/upstream.ts";
import { Quarantine } from "../store/quarantine.ts";
import { formatAddress } from "../system/address.ts";
import { logAbout } from "../system/log.ts";
import { TlsClient } from "../system/tls.ts";
import { Parts, type Platform, type Running } from "./lifetime.ts";

/** What the queues of all upstreams hold together, and the most for any one. */
const QUEUE_BYTES = { all: 16 * MIB, each: MIB };

/** As many as a listener sends a draining client before it waits. */
const QUEUE_RECORDS = 4096;

/** Without `source`, it reads every listener of `upstream.replay`. */
export function startBridging(
  config: Config,
  source: UpstreamEntry | undefined,
  { files, log }: Platform,
): Promise<Running> {
  const { upstream, tls, backpressure } = config.link;
  const entries = source ? [source] : (upstream.replay ?? []);
  const queue: UpstreamOptions["queue"] = {
    maxBytes: Math.min(QUEUE_BYTES.each, QUEUE_BYTES.all / entries.length),
    // A request that is still being gathered must not count as a full queue.
    maxRecords: backpressure.enabled
      ? Math.max(backpressure.maxBufferedRecords, config.collector.batchSize ?? 0)
      : QUEUE_RECORDS,
    whenFull: backpressure.enabled ? backpressure.mode : "block",
  };
  const collector =
    backpressure.enabled && backpressure.mode === "block" ? { ...config.collector, timeoutMs: 0 } : config.collector;

  return Parts.start(log, async (parts) => {
    const upstreams = parts.stage();
    const deliveries: Delivery[] = [];
    parts.stage({ stop: async () => void (await Promise.all(deliveries.map((delivery) => delivery.stop()))) });
    const quarantine = new Quarantine({ files, location: config.file, maxBytes: config.file.maxQuarantine, log });
    for (const { name, delivery, create } of collectorConfigs(collector)) {
      const sinkLog = logAbout(name, log);
      const setAside = intoQuarantine(quarantine, name, sinkLog);
      deliveries.push(
        new Delivery(await create({ log: sinkLog, streamId: 0n }), { ...delivery, paceMs: 0, setAside, log: sinkLog }),
      );
    }

    const sharedTls = tls.enable ? new TlsClient(tls) : undefined;
    for (const entry of entries) {
      const upstreamLog = logAbout(`upstream ${entry.name ?? formatAddress(entry.address)}`, log);
      const suffix = config.isFleet && !source ? `.${upstreamName(entry)}` : "";
      const state = new BridgeState(files, upstream.stateFile && upstream.stateFile + suffix, upstreamLog);
      const endpoint = {
        ...entry.address,
        tls: sharedTls?.expecting(entry.serverName),
        timeoutMs: upstream.connectTimeoutMs,
      };
      const options = {
        endpoint,
        drain: upstream.mode === "drain",
        retryMs: upstream.retryMs,
        queue,
        resource: config.admission.resource,
      };
      upstreams.push(new Upstream(options, state, deliveries, upstreamLog));
    }
  });
}
