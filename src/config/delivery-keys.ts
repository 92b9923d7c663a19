import { ORDERS, type RouteConfig } from "../delivery/route-config.ts";
import type { Sink, SinkContext } from "../delivery/sink.ts";
import { condition } from "../event/options.ts";
import type { Configured } from "../options/component.ts";
import { defaultsOf, either, listOf, nonEmpty, optional, withDefault } from "../options/schema.ts";
import { type OptionsOf, type Rule, section } from "../options/section.ts";
import { CLIENT_TLS_OPTIONS, isGiven, tlsRules } from "../options/tls.ts";
import { choice, count, duration, KIB, MIB, matching, percentage, size } from "../options/values.ts";
import { pathsBeside, pathsUnder } from "../sinks/otlp/http.ts";
import { createOtlpSink, otlp, otlpUrl } from "../sinks/otlp/otlp.ts";
import { componentName } from "./names.ts";
import type { Written } from "./written.ts";

const DEFAULT_BATCH_BYTES = 512 * KIB;
const NO_LIMIT = Number.POSITIVE_INFINITY;

const interfacePattern = matching(/^[\w.*?@+-]{1,32}$/, "an interface's name, in which * stands for any text");

const DESTINATION_OPTIONS = {
  name: optional(
    componentName,
    "The sink's name in the log, in `ljd status` and for its quarantine. A renamed sink keeps its position and its quota.",
    "its type",
  ),
  when: optional(
    condition,
    "The sink gets only the log records for which this holds. Metrics and spans are not affected.",
  ),
  "only-via": optional(
    nonEmpty(listOf(interfacePattern)),
    "The sink sends only by these network interfaces, such as `wlan*`. While its route leaves by another, its records wait.",
  ),
  batch: {
    wait: optional(
      duration(),
      "How long a record may wait for others to share its request. With 0, records are sent as they come.",
      "up to 20s in a steady trickle for `otlp`, `http` and `elasticsearch`; else 0",
    ),
    "max-bytes": withDefault(
      size("bytes", 1, 16 * MIB),
      DEFAULT_BATCH_BYTES,
      "Records are merged into requests of up to this size. A sink that sends text counts the formatted text.",
    ),
  },
};

const quota = size("KiB", KIB);

const BUDGET_OPTIONS = {
  rate: optional(size("KiB", 1), "The most that is sent in a second, on average."),
  daily: optional(
    quota,
    "The most that is sent in a day, from midnight UTC, including retries. After that, records wait in the spool.",
  ),
  monthly: optional(quota, "The most that is sent in a calendar month, likewise."),
};

export const COMMON_SINK_OPTIONS = {
  ...DESTINATION_OPTIONS,
  order: withDefault(
    choice(ORDERS),
    "oldest-first",
    "Which log records of a backlog go first. Metrics and spans always go in order.",
  ),
  budget: {
    ...BUDGET_OPTIONS,
    reserve: optional(
      percentage,
      "The last share of each quota is kept for errors, loss notices and heartbeats. Errors then go first, whatever the `order`.",
    ),
  },
  context: {
    before: optional(
      duration(1),
      "When an error is sent, the lines of its service that `when` passed over in this time before it are sent too.",
    ),
    "max-lines": withDefault(count(1, 10_000), 200, "An error brings at most this many lines, the latest ones."),
  },
  "wait-for-clock": optional(
    duration(),
    "After start-up, the sink sends nothing until the clock is set or this time has passed. With 0 it never waits.",
    "10m, but only while the clock is before the build's date",
  ),
};

/** `hasStore` is false for a bridge, which gets each appliance's records in order and cannot pick among them. */
export function commonSinkRules(hasStore: boolean): Rule<OptionsOf<typeof COMMON_SINK_OPTIONS>>[] {
  const needsStore = "needs a store to pick from, and a bridge has none";
  return [
    { keys: ["order"], problem: ({ order }) => !hasStore && order !== "oldest-first" && needsStore },
    {
      keys: ["budget.reserve"],
      problem({ budget: { reserve, daily, monthly } }) {
        if (!reserve) return false;
        if (!hasStore) return needsStore;
        return !daily && !monthly && "is a share of a quota, so it needs budget.daily or budget.monthly";
      },
    },
  ];
}

/** Options that say how, or how much of what, is sent. A sink that differs only in these has the same destination. */
const NOT_OF_ADDRESS = [
  ...Object.keys(COMMON_SINK_OPTIONS),
  "signals",
  "heartbeat",
  "timeout-ms",
  "compression",
  "bad-request",
  "tls",
  "proxy",
  "token-file",
  "username",
  "password-file",
];

/** How `written` gives the heartbeat of a group's member, which is no more a part of the address than the sink's own. */
const MEMBER_HEARTBEAT = /\["(sinks\.(\d+\.)?)+heartbeat\.","[^"]*"\],/g;

function destinationAt(key: string, written: Written): RouteConfig["destination"] {
  const withoutCredentials = written(key, NOT_OF_ADDRESS).replace(/\/\/[^/"]*@/g, "//");
  return {
    address: withoutCredentials.replace(MEMBER_HEARTBEAT, ""),
    selection: written(`${key}.when`) + written(`${key}.signals`),
  };
}

/** The value of every option whose name ends in `-file`, at any depth: in `tls`, and in the members of a group. */
function filesIn(options: object): string[] {
  return Object.entries(options).flatMap(([key, value]) => {
    if (typeof value === "string") return key.endsWith("File") ? [value] : [];
    return value && typeof value === "object" ? filesIn(value) : [];
  });
}

type Entry = Configured<SinkContext, Sink, OptionsOf<typeof COMMON_SINK_OPTIONS>>;

/** `key` is the entry's path in the file. `revision` changes when an extension that the sink uses does. */
export function sinkConfig(
  { type, common: { name = type, batch, when, order, budget, context, waitForClock, onlyVia }, options, create }: Entry,
  urgentSeverity: number,
  { key, written, revision }: { key: string; written: Written; revision: string },
): RouteConfig {
  return {
    name,
    type,
    destination: destinationAt(key, written),
    written: written(key) + revision + urgentSeverity,
    batching: { waitMs: batch.wait, maxBytes: batch.maxBytes, maxRecords: NO_LIMIT, urgentSeverity },
    when,
    order,
    budget: isGiven(budget) ? budget : undefined,
    context: context.before ? { beforeMs: context.before, maxLines: context.maxLines } : undefined,
    waitForClockMs: waitForClock,
    onlyVia,
    credentialFiles: filesIn(options),
    create,
  };
}

const collectorMapOptions = { ...DESTINATION_OPTIONS, budget: BUDGET_OPTIONS, ...otlp.options };
const collectorMap = section<typeof collectorMapOptions>(collectorMapOptions, otlp.rules);
type CollectorEntry = URL | OptionsOf<typeof collectorMapOptions>;

const collectorEntry = either<CollectorEntry>("a URL or a map", (value) =>
  value instanceof Map ? collectorMap : otlpUrl,
);

export const COLLECTOR_KEYS = {
  url: withDefault(
    nonEmpty(listOf(collectorEntry)),
    "http://127.0.0.1:4318/v1/logs",
    "Where `ljd bridge` and `ljd replay` send: `http`, `https`, `grpc`, `grpcs` or bare `host:port`. Logs go to the path as written, and the other signals to its " +
      "siblings. A map takes every option of the `otlp` sink but `wait-for-clock`.",
  ),
  "timeout-ms": withDefault(
    duration(1),
    10_000,
    "A request fails after this long without progress. The whole request may take longer.",
  ),
  "batch-size": optional(count(1), "At most this many batches are merged into one request."),
  "batch-timeout-ms": withDefault(duration(), 0, "How long a record may wait for others to share its request."),
  ...CLIENT_TLS_OPTIONS,
};

export type CollectorOptions = OptionsOf<typeof COLLECTOR_KEYS>;

/** `isSending` is false for a command that does not use these keys. */
export function collectorRules(isSending: boolean): Rule<{ collector: CollectorOptions }>[] {
  const urlsOf = ({ url }: CollectorOptions): URL[] =>
    [url].flat().map((entry) => (entry instanceof URL ? entry : entry?.url));
  const hasScheme = (collector: CollectorOptions, ...schemes: string[]): boolean =>
    urlsOf(collector).some((url) => schemes.includes(url?.protocol));
  return [
    ...tlsRules<"collector", { collector: CollectorOptions }>(
      "collector",
      ({ collector }) => isSending && hasScheme(collector, "https:", "grpcs:"),
    ),
    {
      keys: ["collector.url", "collector.ca-file"],
      problem: ({ collector: { url, caFile } }) =>
        !caFile &&
        url.some((entry) => entry instanceof URL && entry.protocol === "grpcs:") &&
        "grpcs needs collector.ca-file",
    },
    {
      keys: ["collector.url"],
      problem: ({ collector }) =>
        new Set(collector.url.map(collectorName)).size < collector.url.length && "two entries have the same name",
    },
  ];
}

function collectorName(entry: CollectorEntry, index: number): string {
  return (entry instanceof URL ? undefined : entry.name) ?? (index === 0 ? "collector" : `collector-${index + 1}`);
}

const { url: _url, ...optionsBesideUrl } = collectorMapOptions;

/**
 * Turns `entries`, by default those of `collector.url`, into sinks. The `collector` keys fill in what a map leaves out.
 */
export function collectorConfigs(
  collector: CollectorOptions,
  entries: CollectorEntry[] = collector.url,
): RouteConfig[] {
  const maxRecords = collector.batchSize ?? NO_LIMIT;
  return entries.map((entry, index) => {
    const own = entry instanceof URL ? { ...defaultsOf(section(optionsBesideUrl)), url: entry } : entry;
    const tls = entry instanceof URL || !isGiven(entry.tls) ? collector : entry.tls;
    const options = { ...own, timeoutMs: own.timeoutMs ?? collector.timeoutMs, tls };
    const waitMs = own.batch.wait || collector.batchTimeoutMs;
    return {
      name: collectorName(entry, index),
      type: otlp.type,
      destination: { address: own.url.protocol + own.url.host + own.url.pathname, selection: String(own.signals) },
      written: "",
      batching: { waitMs, maxBytes: own.batch.maxBytes, maxRecords, urgentSeverity: NO_LIMIT },
      when: own.when,
      onlyVia: own.onlyVia,
      budget: isGiven(own.budget) ? own.budget : undefined,
      credentialFiles: filesIn(options),
      create: ({ traffic }) =>
        createOtlpSink(options, entry instanceof URL ? pathsBeside(entry) : pathsUnder(entry.url), traffic),
    };
  });
}
