import { readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { Block, NOT_NEEDED } from "../block.ts";
import { type Draft, type Origin, readSource } from "../draft.ts";
import { filterOf } from "./filters.ts";
import { inputOf } from "./inputs.ts";
import { sinkOf } from "./outputs.ts";
import { isComponentUrl, readComponentUrl } from "./url.ts";

const LEVELS = {
  emergency: "error",
  alert: "error",
  critical: "error",
  error: "error",
  warning: "warn",
  notice: "info",
  info: "info",
  debug: "debug",
};

/** `sources` are URLs, files and directories. `given` holds node-logstash's flags, by name. */
export function importLogstash(draft: Draft, sources: string[], given: Record<string, string> = {}): void {
  const flags = new Block("the flags", "the command line");
  for (const [name, value] of Object.entries(given)) flags.settings.set(name, { value, origin: `--${name}` });
  const patternDirectories = flags.list("patterns_directories") ?? [];
  const dbFile = flags.text("db_file");
  const logFile = flags.text("log_file");
  draft.attempt(() =>
    draft.set("log.level", flags.text("log_level") && flags.oneOf(LEVELS, "log_level"), "--log_level"),
  );
  draft.set("log.file", logFile && resolve(logFile), "--log_file");
  flags.leaveOut(draft, NOT_NEEDED, ["http_max_sockets"]);

  const convert = (url: string, origin: Origin): void => {
    const block = readComponentUrl(url, origin);
    if (block.name === "input") draft.add("inputs", block, inputOf(block, draft, dbFile));
    else if (block.name === "filter") draft.add("filters", block, ...filterOf(block, patternDirectories));
    else draft.add("sinks", block, sinkOf(block, draft));
    block.leaveOut(draft, "node-logstash ignores it too", /./);
  };
  const convertFile = (file: string): void => {
    for (const [index, line] of readSource(file, "ljd").split("\n").entries())
      if (!/^\s*(#|$)/.test(line)) draft.attempt(() => convert(line, `${file}:${index + 1}`));
  };
  for (const [index, source] of [...sources, flags.text("config_file") ?? [], flags.text("config_dir") ?? []]
    .flat()
    .entries()) {
    if (isComponentUrl(source)) draft.attempt(() => convert(source, `argument ${index + 1}`));
    else for (const file of filesAt(source)) draft.attempt(() => convertFile(file));
  }
}

function filesAt(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  const files = readdirSync(path)
    .sort()
    .filter((name) => !name.startsWith("."))
    .map((name) => join(path, name));
  return files.filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile() ?? true);
}
