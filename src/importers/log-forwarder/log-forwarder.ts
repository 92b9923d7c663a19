import { join, resolve } from "node:path";
import { type Block, NOT_NEEDED } from "../block.ts";
import { CannotImport, type Draft, type Entry } from "../draft.ts";
import { goRegexIn } from "../regex.ts";
import { asGlob, hostAndPort } from "../spelling.ts";
import { sinkOf } from "./sinks.ts";
import { conditionOf, enricherOf, timestampOf, transformOf } from "./stages.ts";
import { durationIn, readYamlFile } from "./syntax.ts";

const LEVELS = { debug: "debug", info: "info", warn: "warn", warning: "warn", error: "error" };

export function importLogForwarder(draft: Draft, [file = "", another]: string[]): void {
  draft.attempt(() => {
    if (another)
      throw new CannotImport(`${another}:1`, "each file is a process of its own there; import them one at a time");
    const root = readYamlFile(file);
    const addFilters = (name: string, convert: (block: Block) => Entry[], blocks = root.all(name)): void => {
      for (const block of blocks) draft.attempt(() => draft.add("filters", block, ...convert(block)));
    };
    draft.attempt(() =>
      draft.add("inputs", root.child("watch"), tailOf(root.child("watch"), root.child("parser"), draft)),
    );
    addFilters("transform", (block) => transformOf(block, draft), [root.child("transform")]);
    addFilters("timestamp", timestampOf);
    addFilters("filter", (block) => [conditionOf(block, draft) ?? []].flat().map((when) => ({ type: "keep", when })));
    addFilters("enrichers", enricherOf);
    draft.attempt(() =>
      draft.add("sinks", root.child("sink"), sinkOf(root.child("sink"), root.child("pipeline"), draft)),
    );
    draft.attempt(() => addMonitoring(root, draft));
    if (!draft.hasProblems) root.requireAllRead();
  });
}

function tailOf(watch: Block, parser: Block, draft: Draft): Entry {
  const shared = watch.list("patterns") ?? ["*.log*"];
  // Go's globs have neither ** nor {a,b}.
  const globs = (directory: string, patterns = shared): string[] =>
    patterns.map((pattern) => join(asGlob(directory), pattern.replace(/\*+/g, "*").replaceAll("{", "[{]")));
  const sources = watch.all("sources").flatMap((source) => globs(source.required("path"), source.list("patterns")));
  if (sources.length > 0) watch.leaveOut(draft, "sources takes its place", ["paths"]);
  const directories = watch.list("paths") ?? ["."];
  const state = watch.child("state");
  const file = resolve(state.text("path") ?? ".log-forwarder/watermarks.json");
  watch.leaveOut(draft, "the kernel tells of changes; add `poll` for NFS", ["poll"]);
  state.leaveOut(draft, "a position is saved once its lines are, and a ruined one only repeats them", /./);

  const isMultiline = parser.oneOf({ line: false, multiline: true }, "type", "line");
  const multiline = isMultiline
    ? {
        start: goRegexIn(parser, "start_pattern"),
        timeout: (durationIn(parser, "flush_interval") ?? 100) || "24d",
        "max-bytes": "1MiB",
      }
    : undefined;
  parser.leaveOut(draft, NOT_NEEDED, ["start_pattern", "flush_interval"]);
  return {
    type: "tail",
    paths: sources.length > 0 ? sources : directories.flatMap((directory) => globs(directory)),
    "take-over": { from: "log-forwarder", file },
    "max-line-bytes": "1MiB",
    multiline,
  };
}

function addMonitoring(root: Block, draft: Draft): void {
  const [logging, metrics, controller] = [root.child("logging"), root.child("metrics"), root.child("atc")];
  const logFile = logging.text("file");
  draft.set("log.level", logging.text("level") && logging.oneOf(LEVELS, "level"), logging.origin);
  draft.set("log.format", logging.text("format"), logging.origin);
  draft.set("log.file", logFile ? resolve(logFile) : undefined, logging.origin);
  logging.leaveOut(draft, "`ljd status` tells that when asked", ["status_interval"]);
  if (metrics.flag("enabled")) {
    const readiness = metrics.child("readiness");
    draft.set("admin.listen", hostAndPort(metrics.text("host") ?? "127.0.0.1", metrics, "8080"), metrics.origin);
    draft.set("admin.metrics-path", metrics.text("path"), metrics.origin);
    draft.set("admin.metrics-prefix", "log_forwarder", metrics.origin);
    draft.set("admin.ready.path", readiness.text("path"), readiness.origin);
    draft.set("admin.ready.spool-threshold", readiness.text("buffer_threshold"), readiness.origin);
    draft.set("admin.ready.require-sinks", readiness.flag("sink_check"), readiness.origin);
    draft.set("admin.ready.require-files", readiness.flag("require_files"), readiness.origin);
    readiness.leaveOut(draft, "a sink's state is known from its deliveries", ["sink_check_timeout"]);
  }
  if (controller.flag("enabled")) {
    draft.set("admin.register.url", controller.text("url") ?? "http://localhost:8090/api/instances", controller.origin);
    draft.set("admin.register.timeout-ms", durationIn(controller, "timeout") || undefined, controller.origin);
  }
  for (const block of [metrics, controller])
    if (!block.flag("enabled")) block.leaveOut(draft, `${block.name} is not enabled`, /./);
}
