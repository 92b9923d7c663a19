// The keys of a configuration file, and the typed configuration that they become. load.ts reads the file.
import { statSync } from "node:fs";
import { join } from "node:path";
import type { RouteConfig } from "../delivery/route-config.ts";
import type { SinkType } from "../delivery/sink.ts";
import type { FilterType } from "../ingest/filter.ts";
import type { InputType } from "../ingest/input.ts";
import type { IngestOptions } from "../ingest/limits.ts";
import type { PluginChoice } from "../inputs/plugin/search.ts";
import { type Environment, entryOfAny } from "../options/component.ts";
import { listOf, mapOf, optional, type Problem, type ValueOf, withDefault } from "../options/schema.ts";
import { section, UNKNOWN_KEY } from "../options/section.ts";
import { choice, flag, path, text } from "../options/values.ts";
import { BUILT_IN_PARSERS } from "../parsers/index.ts";
import type { ReaderChange } from "../readers/readers.ts";
import type { ReplayOptions } from "../replay/listener.ts";
import type { MemoryStoreOptions } from "../store/memory-store.ts";
import type { LogOptions } from "../system/daemon-log.ts";
import { diskFiles } from "../system/files.ts";
import { ADMIN_KEYS, ADMIN_RULES, type AdminOptions } from "./admin-keys.ts";
import { type BridgeConfig, bridgeConfig } from "./bridge.ts";
import {
  COLLECTOR_KEYS,
  COMMON_SINK_OPTIONS,
  collectorConfigs,
  collectorRules,
  commonSinkRules,
  sinkConfig,
} from "./delivery-keys.ts";
import type { Document } from "./document.ts";
import type { ConfigFiles } from "./files.ts";
import { type FilterConfig, filterList } from "./filter-keys.ts";
import {
  commonInputOptions,
  INGEST_KEYS,
  type InputConfig,
  ingestListener,
  ingestRules,
  inputConfigs,
} from "./ingest-keys.ts";
import { LOG_KEYS } from "./log-keys.ts";
import { LINK_KEYS, linkRules, replayOptions } from "./replay-keys.ts";
import { BUFFER_KEYS, bufferOptions, FILE_KEYS, type FileConfig, fileConfig, STORAGE_RULES } from "./storage-keys.ts";
import { hashOf, type Written, writtenIn } from "./written.ts";

export interface Components {
  inputs: readonly InputType[];
  filters: readonly FilterType[];
  sinks: readonly SinkType[];
  parsers: ReadonlyMap<string, unknown>;
  /** The text of each extension, and the names of what they added. */
  extensions: { sources: readonly string[]; names: readonly string[] };
  /** These components together with those of one more extension. Throws `Invalid`. */
  extendedBy(extension: string): Components;
}

/** What the configuration is loaded for. Certificates and plugins are looked at only by the command that uses them. */
export type Purpose = "serve" | "bridge" | "check" | "try" | "look";

export interface Config {
  /** The path of its file, which need not exist. */
  path: string;
  /** What it was made from. They may hold secrets. */
  files: ConfigFiles;
  written: Written;
  /** A short name for what the files say, which is safe to show. */
  hash(): string;
  /** Set on an earlier configuration that runs in place of the file. It says why. */
  fallback?: string;
  /** Set while `ljd reload --or-revert-after` may still revert it. */
  isOnTrial?: boolean;
  /** Set while it may yet be reverted, and on the configuration that reverts it. */
  change?: ReaderChange;
  /** Changes whenever an extension or a pattern file does, so that a reload restarts what uses them. */
  revision: string;
  /** What a reload cannot change, by key. */
  fixed: Record<string, unknown>;
  admin: AdminOptions;
  repairsClock: boolean;
  /** Set under `output: buffer`. */
  buffer: MemoryStoreOptions | undefined;
  /** Also where a quarantine goes, whatever the output. */
  file: FileConfig;
  log: LogOptions;
  admission: IngestOptions;
  environment: Environment;
  inputs: InputConfig[];
  filters: FilterConfig[];
  sinks: RouteConfig[];
  replay: ReplayOptions | undefined;
  bridge: BridgeConfig;
  /** Where `ljd replay` sends: to `url`, or else to those of `collector.url`. */
  replaySinks(url?: URL): RouteConfig[];
  pluginChoices: PluginChoice[];
  /** Things that are allowed, and may not be what was meant. */
  warnings: string[];
}

export function configSchema({ inputs, filters, sinks }: Components, role: Purpose = "look") {
  const keys = {
    output: optional(
      choice(["buffer", "file"]),
      "Where records wait: `file` is a spool on disk, and `buffer` is memory only.",
      "buffer; file with `inputs`, `sinks` or a `file` key, and no `buffer` key",
    ),
    buffer: BUFFER_KEYS,
    file: FILE_KEYS,
    resource: withDefault(mapOf(text, text), new Map(), "Resource attributes, added to every signal that lacks them."),
    "add-host-name": withDefault(
      flag,
      true,
      "Gives the kernel's host name, as `host.name`, to the records that were made on this device and have none.",
    ),
    ingest: INGEST_KEYS,
    inputs: optional(listOf(entryOfAny(inputs, commonInputOptions(filters))), "Where records come from."),
    filters: filterList(filters, "The filters that every log record passes, in order, before it is stored."),
    patterns: { dirs: withDefault(listOf(path), [], "Where pattern files are looked for.") },
    sinks: optional(
      listOf(entryOfAny(sinks, COMMON_SINK_OPTIONS, commonSinkRules(role !== "bridge"))),
      "Where records are sent. Each sink gets every record, unless it has a `when`.",
    ),
    extensions: optional(listOf(path), "JavaScript files that add types of their own."),
    log: LOG_KEYS,
    admin: ADMIN_KEYS,
    clock: {
      repair: withDefault(
        flag,
        true,
        "After the clock has been set, corrects the log timestamps that it got wrong, as they are sent.",
      ),
    },
    ...LINK_KEYS,
    collector: COLLECTOR_KEYS,
  };
  return section<typeof keys>(keys, [
    ...STORAGE_RULES,
    ...ADMIN_RULES,
    ...ingestRules(role === "serve"),
    ...linkRules(role),
    ...collectorRules(role === "bridge"),
  ]);
}

/** Fills in the defaults that depend on other keys. */
export function resolveConfig(
  values: ValueOf<ReturnType<typeof configSchema>>,
  document: Document,
  components: Components,
  files: ConfigFiles,
): Config {
  const { output, buffer, file, resource, ingest, inputs, filters, patterns, sinks, collector } = values;
  const hasPipeline = document.has("inputs") || document.has("sinks");
  const usesFiles = output ? output === "file" : (hasPipeline || document.has("file")) && !document.has("buffer");
  const hasListener = !inputs || document.has("ingest.protocol") || document.has("ingest.listen");
  const spool = fileConfig(file, hasPipeline, ingest.prioritySeverityAtLeast);
  const ownFiles = [
    ...(usesFiles ? [join(spool.directory, spool.name)] : []),
    ...(values.log.file ? [values.log.file] : []),
    ...(sinks ?? []).flatMap(({ writes }) => writes),
  ];
  const pluginInputs = (inputs ?? []).filter(({ type }) => type === "plugin");
  const written = writtenIn(document.root);
  const { sources, names } = components.extensions;
  const revision = JSON.stringify([sources, patterns.dirs.flatMap(versionsIn)]);
  const revisionOf = ({ type, parse = [] }: { type?: string; parse?: string | string[] }): string =>
    !names.includes(String(type)) && [parse].flat().every((name) => BUILT_IN_PARSERS.includes(name)) ? "" : revision;
  const stored = usesFiles
    ? { "file.path": spool.directory, "file.name": spool.name, "file.fsync": spool.fsync, "file.sync-ms": spool.syncMs }
    : { buffer: written("buffer") };
  const routes = (sinks ?? []).map((entry, index) =>
    sinkConfig(entry, ingest.prioritySeverityAtLeast, { key: `sinks.${index}`, written, revision: revisionOf(entry) }),
  );
  const bridge = bridgeConfig(values, document, routes, spool);
  const hasQuota = ({ budget }: RouteConfig): boolean => (budget?.daily ?? budget?.monthly) !== undefined;
  for (const [index, route] of routes.entries())
    if (!usesFiles && hasQuota(route))
      document.report(`sinks.${index}.budget`, "a quota is kept in the spool, so it needs output: file");
  for (const [index, { type, onlyVia }] of routes.entries())
    if (onlyVia && ["file", "stdout", "null"].includes(type))
      document.report(`sinks.${index}.only-via`, `a ${type} sink does not use the network`);
  for (const [index, { when, context }] of routes.entries())
    if (context && !when)
      document.report(`sinks.${index}.context`, "context needs `when`, without which every line is sent");
  if (!bridge.ledgerPath && bridge.sinks.some(hasQuota))
    document.report("upstream", "a bridge's quota must outlast a restart, so it needs upstream.state-file");
  return {
    path: document.source,
    files,
    written,
    hash: () => hashOf(document),
    revision,
    fixed: { output: usesFiles, ...stored },
    admin: values.admin,
    repairsClock: values.clock.repair,
    buffer: usesFiles ? undefined : bufferOptions(buffer),
    file: spool,
    log: values.log,
    filters,
    environment: { patternDirs: patterns.dirs, parsers: components.parsers, ownFiles },
    admission: {
      limits: ingest,
      maxInflightBytes: ingest.maxInflightBytes,
      resource,
      addsHostName: values.addHostName,
    },
    inputs: [
      ...(hasListener ? [ingestListener(ingest, components.inputs, written)] : []),
      ...inputConfigs(inputs ?? [], written, revisionOf, (key) => document.dropInOf(key)),
    ],
    sinks: routes,
    replay: replayOptions(values, hasPipeline),
    bridge,
    replaySinks: (url) => collectorConfigs(collector, url && [url]),
    warnings: [
      ...(ingest.certFile && !ingest.tlsEnable
        ? ["ingest.tls-enable is off, so that listener takes anyone, in the clear"]
        : []),
      ...(values.tls.certFile && !values.tls.enable
        ? ["tls.enable is off, so the replay link takes anyone, in the clear"]
        : []),
    ],
    pluginChoices: [ingest, ...pluginInputs.map(({ options }) => options as PluginChoice)],
  };
}

function versionsIn(directory: string): string[] {
  return diskFiles.list(directory).map((name) => `${join(directory, name)} ${statSync(join(directory, name)).mtimeMs}`);
}

/**
 * Words a problem for the user. It names only the key, since the line and column say which entry of a list is meant.
 */
export function phrase({ path, message }: Problem): string {
  // A key that is not even shaped like one may be a secret whose colon was forgotten.
  const key = path.findLast((part) => /^[a-z][\w.-]*$/i.test(part));
  return key === undefined || message.startsWith(UNKNOWN_KEY) ? message : `${key}: ${message}`;
}

/** The sinks of `ljd serve`, and those of the bridge if the file describes one. */
export function everySink({ sinks, bridge }: Config): RouteConfig[] {
  // A bridge may send to the file's own sinks, which are then in both lists.
  const bridged = bridge.isOnlyRole || bridge.hasUpstreams ? bridge.sinks : [];
  return [...sinks, ...bridged.filter(({ create }) => !sinks.some((sink) => sink.create === create))];
}
