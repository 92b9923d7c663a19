import { existsSync } from "node:fs";
import type { SinkType } from "../delivery/sink.ts";
import type { InputType } from "../ingest/input.ts";
import { entryOfAny } from "../options/component.ts";
import { Invalid, listOf, mapOf, optional, type Problem, validate, withDefault } from "../options/schema.ts";
import { section, UNKNOWN_KEY } from "../options/section.ts";
import { choice, readText, text } from "../options/values.ts";
import { UsageError } from "../system/errors.ts";
import {
  COLLECTOR_KEYS,
  COLLECTOR_RULES,
  COMMON_SINK_OPTIONS,
  type CollectorOptions,
  type SinkConfig,
  sinkConfig,
} from "./delivery-keys.ts";
import { Document } from "./document.ts";
import { COMMON_INPUT_OPTIONS, INGEST_KEYS, type InputConfig, ingestListener, inputConfigs } from "./ingest-keys.ts";
import { reportNameClashes } from "./names.ts";
import { FILE_KEYS, type FileConfig, fileConfig } from "./storage-keys.ts";

export const DEFAULT_CONFIG_PATH = "/etc/logjet.conf";

export interface Components {
  inputs: readonly InputType[];
  sinks: readonly SinkType[];
}

export interface ConfigSource {
  /** Undefined for the default file, which need not exist. */
  path: string | undefined;
  /** Each `key=value`. */
  overrides: string[];
}

export interface Config {
  file: FileConfig;
  resource: Map<string, string>;
  maxInflightBytes: number;
  inputs: InputConfig[];
  sinks: SinkConfig[];
  collector: CollectorOptions;
}

export function configSchema({ inputs, sinks }: Components) {
  return section(
    {
      output: optional(choice(["file"]), "`file`: append-only segments.", "file"),
      file: FILE_KEYS,
      resource: withDefault(
        mapOf(text, text),
        new Map(),
        "Resource attributes, added to every signal that lacks them.",
      ),
      ingest: INGEST_KEYS,
      inputs: optional(listOf(entryOfAny(inputs, COMMON_INPUT_OPTIONS)), "Where records come from."),
      sinks: optional(
        listOf(entryOfAny(sinks, COMMON_SINK_OPTIONS)),
        "Where `serve` delivers. Each gets every record.",
      ),
      replay: { listen: optional(choice(["off"]), "The replay listener.", "off") },
      collector: COLLECTOR_KEYS,
    },
    COLLECTOR_RULES,
  );
}

/** The one loader. It binds and writes nothing, and throws a `ConfigError` with every problem that it finds. */
export function loadConfig(source: ConfigSource, components: Components): Config {
  const document = readDocument(source);
  const result = validate(configSchema(components), document.root);
  for (const problem of "problems" in result ? result.problems : [])
    document.report(problem.path.join("."), phrase(problem));
  reportNameClashes(document, "inputs");
  reportNameClashes(document, "sinks");
  document.throwProblems();
  if ("problems" in result) throw new Error("a problem went unreported");

  const { file, resource, ingest, inputs, sinks, collector } = result.value;
  const hasListener = !inputs || document.has("ingest.protocol") || document.has("ingest.listen");
  return {
    file: fileConfig(file, inputs !== undefined || sinks !== undefined),
    resource,
    maxInflightBytes: ingest.maxInflightBytes,
    inputs: [
      ...(hasListener ? [ingestListener(ingest, components.inputs)] : []),
      ...inputConfigs(inputs ?? [], ingest),
    ],
    sinks: (sinks ?? []).map(sinkConfig),
    collector,
  };
}

function readDocument({ path, overrides }: ConfigSource): Document {
  const file = path ?? DEFAULT_CONFIG_PATH;
  try {
    const document = new Document(file, path !== undefined || existsSync(file) ? readText(file) : "");
    for (const assignment of overrides) document.override(assignment);
    return document;
  } catch (error) {
    throw error instanceof Invalid ? new UsageError(error.message) : error;
  }
}

/** The place says which entry of a list is meant, so the message names only the key. */
function phrase({ path, message }: Problem): string {
  const key = path.findLast((part) => !/^\d+$/.test(part));
  return key === undefined || message.startsWith(UNKNOWN_KEY) ? message : `${key}: ${message}`;
}
