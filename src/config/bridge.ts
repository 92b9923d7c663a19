// Turns the `upstream`, `collector` and `backpressure` keys into inputs and sinks, so that nothing below knows them.

import { join } from "node:path";
import type { RouteConfig } from "../delivery/route-config.ts";
import { type Address, formatAddress } from "../net/address.ts";
import { TlsClient } from "../net/tls.ts";
import { MIB } from "../options/values.ts";
import type { UpstreamOptions } from "../replay/upstream.ts";
import { type CollectorOptions, collectorConfigs } from "./delivery-keys.ts";
import type { Document } from "./document.ts";
import { type LinkOptions, type UpstreamEntry, upstreamName } from "./replay-keys.ts";
import type { FileConfig } from "./storage-keys.ts";
import { writtenIn } from "./written.ts";

/** What the queues of all upstreams hold together, and the most for any one. */
const QUEUE_BYTES = { all: 16 * MIB, each: MIB };

/** The default length of a queue. It is as many records as a listener sends a draining client before it waits. */
const QUEUE_RECORDS = 4096;

export interface UpstreamConfig extends UpstreamOptions {
  /** What the status and the ledger call it. */
  name: string;
  /** What the log calls it. */
  label: string;
  stateFile: string | undefined;
}

export interface BridgeConfig {
  /** The file describes no `serve` daemon, so `status` and `check` speak of the bridge. */
  isOnlyRole: boolean;
  /** False if the file has inputs, since `admin.listen` is then the address of `serve`. */
  ownsAdmin: boolean;
  hasUpstreams: boolean;
  sinks: RouteConfig[];
  /** Where its counts and quotas are kept, if anywhere. */
  ledgerPath: string | undefined;
  /** Those of `upstream.replay`, or else only `source`. It reads the certificates, and so may throw. */
  upstreams(source?: Address): UpstreamConfig[];
}

type BridgeKeys = LinkOptions & { collector: CollectorOptions; resource: Map<string, string> };

export function describesOnlyBridge(document: Document): boolean {
  const hasAny = (...keys: string[]): boolean => keys.some((key) => document.has(key));
  return hasAny("upstream", "collector") && !hasAny("ingest", "inputs", "replay");
}

export function bridgeConfig(
  keys: BridgeKeys,
  document: Document,
  sinks: RouteConfig[],
  spool: FileConfig,
): BridgeConfig {
  const { upstream, backpressure, collector } = keys;
  const isOnlyRole = describesOnlyBridge(document);
  const neverTimesOut = backpressure.enabled && backpressure.mode === "block";
  const usesSinks = isOnlyRole && sinks.length > 0 && !document.has("collector");
  const inSpool = spool.isDefault ? undefined : join(spool.directory, "bridge.ledger");
  // A route is fed by every link, so a reload starts them all anew if anything has changed.
  const written = writtenIn(document.root)("") + sinks.map((sink) => sink.written).join();
  const chosen = usesSinks ? sinks : collectorConfigs(neverTimesOut ? { ...collector, timeoutMs: 0 } : collector);
  return {
    isOnlyRole,
    ownsAdmin: !document.has("inputs") && !document.has("ingest"),
    hasUpstreams: upstream.replay !== undefined,
    sinks: chosen.map((sink) => ({ ...sink, written })),
    ledgerPath: upstream.stateFile ? `${upstream.stateFile}-ledger` : inSpool,
    upstreams: (source) =>
      source
        ? upstreamConfigs(keys, [{ address: source, name: undefined, serverName: undefined }], false)
        : upstreamConfigs(keys, upstream.replay ?? [], document.has("upstream.replay.0")),
  };
}

function upstreamConfigs(
  { upstream, tls, backpressure, collector, resource }: BridgeKeys,
  entries: UpstreamEntry[],
  isFleet: boolean,
): UpstreamConfig[] {
  const client = tls.enable ? new TlsClient(tls) : undefined;
  const queue: UpstreamOptions["queue"] = {
    maxBytes: Math.min(QUEUE_BYTES.each, QUEUE_BYTES.all / entries.length),
    // A request that is still being gathered must not count as a full queue.
    maxRecords: backpressure.enabled
      ? Math.max(backpressure.maxBufferedRecords, collector.batchSize ?? 0)
      : QUEUE_RECORDS,
    whenFull: backpressure.enabled ? backpressure.mode : "block",
  };
  return entries.map((entry) => {
    const name = upstreamName(entry);
    const attributes = new Map(resource);
    if (entry.name || isFleet) attributes.set("logjet.appliance", name);
    if (entry.name) attributes.set("host.name", name);
    return {
      name,
      label: `upstream ${entry.name ?? formatAddress(entry.address)}`,
      stateFile: upstream.stateFile && upstream.stateFile + (isFleet ? `.${name}` : ""),
      endpoint: { ...entry.address, tls: client?.expecting(entry.serverName), timeoutMs: upstream.connectTimeoutMs },
      drain: upstream.mode === "drain",
      retryMs: upstream.retryMs,
      queue,
      resource: attributes,
    };
  });
}
