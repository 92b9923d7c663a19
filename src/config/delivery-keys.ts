import type { Sink, SinkContext } from "../delivery/sink.ts";
import type { Configured } from "../options/component.ts";
import { either, listOf, nonEmpty, optional, withDefault } from "../options/schema.ts";
import { type OptionsOf, type Rule, section } from "../options/section.ts";
import { CLIENT_TLS_OPTIONS, identityRules } from "../options/tls.ts";
import { duration, KIB, MIB, size } from "../options/values.ts";
import { SIGNALS } from "../otlp/signal.ts";
import { pathsBeside, pathsUnder } from "../sinks/otlp/http.ts";
import { createOtlpSink, otlp, otlpUrl } from "../sinks/otlp/otlp.ts";
import { componentName } from "./names.ts";

const DEFAULT_BATCH_BYTES = 512 * KIB;

export const COMMON_SINK_OPTIONS = {
  name: optional(componentName, "Keeps its position in the spool. A new name starts at the oldest record.", "its type"),
  batch: {
    wait: withDefault(duration(), 0, "How long a record may wait for others to share its request."),
    "max-bytes": withDefault(
      size("bytes", 1, 16 * MIB),
      DEFAULT_BATCH_BYTES,
      "Records are merged into requests of up to this.",
    ),
  },
};

export interface SinkConfig {
  name: string;
  waitMs: number;
  maxBytes: number;
  create(context: SinkContext): Sink | Promise<Sink>;
}

type Entry = Configured<SinkContext, Sink, OptionsOf<typeof COMMON_SINK_OPTIONS>>;

export function sinkConfig({ type, common: { name = type, batch }, create }: Entry): SinkConfig {
  return { name, waitMs: batch.wait, maxBytes: batch.maxBytes, create };
}

const collectorMapOptions = { ...COMMON_SINK_OPTIONS, ...otlp.options };
const collectorMap = section<typeof collectorMapOptions>(collectorMapOptions, otlp.rules);
type CollectorEntry = URL | OptionsOf<typeof collectorMapOptions>;

const collectorEntry = either<CollectorEntry>("a URL or a map", (value) =>
  value instanceof Map ? collectorMap : otlpUrl,
);

export const COLLECTOR_KEYS = {
  url: withDefault(
    nonEmpty(listOf(collectorEntry)),
    "http://127.0.0.1:4318/v1/logs",
    "`http`, `https`, `grpc`, `grpcs` or bare `host:port`. Logs go to the path as written, and the other signals to its " +
      "siblings. A map takes every option of the `otlp` sink.",
  ),
  "timeout-ms": withDefault(duration(1), 10_000, "Time without progress, not time for the whole request."),
  ...CLIENT_TLS_OPTIONS,
};

export type CollectorOptions = OptionsOf<typeof COLLECTOR_KEYS>;

export const COLLECTOR_RULES: Rule<{ collector: CollectorOptions }>[] = [
  ...identityRules("collector"),
  {
    keys: ["collector.url", "collector.ca-file"],
    problem: ({ collector: { url, caFile } }) =>
      !caFile &&
      url.some((entry) => entry instanceof URL && entry.protocol === "grpcs:") &&
      "grpcs needs collector.ca-file",
  },
];

/** The destinations of `collector.url`, or else of `entries`, as sinks. */
export function collectorConfigs(collector: CollectorOptions, entries: CollectorEntry[] = collector.url): SinkConfig[] {
  const { timeoutMs, caFile, certFile, keyFile, serverName } = collector;
  const tls = { caFile, certFile, keyFile, serverName };
  return entries.map((entry, index) => {
    const name = index === 0 ? "collector" : `collector-${index + 1}`;
    if (entry instanceof URL) {
      const options = {
        ...WITHOUT_CREDENTIALS,
        url: entry,
        signals: [...SIGNALS],
        compression: undefined,
        timeoutMs,
        tls,
      };
      return {
        name,
        waitMs: 0,
        maxBytes: DEFAULT_BATCH_BYTES,
        create: () => createOtlpSink(options, pathsBeside(entry)),
      };
    }
    const options = {
      ...entry,
      timeoutMs: entry.timeoutMs ?? timeoutMs,
      tls: Object.values(entry.tls).some(Boolean) ? entry.tls : tls,
    };
    return sinkConfig({ type: name, common: entry, create: () => createOtlpSink(options, pathsUnder(entry.url)) });
  });
}

const WITHOUT_CREDENTIALS = { headers: new Map(), tokenFile: undefined, username: undefined, passwordFile: undefined };
