// Writes docs/reference.md from the option schemas. With --check, it only says whether the page is current.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { configSchema } from "../src/config/config.ts";
import { COMMON_SINK_OPTIONS } from "../src/config/delivery-keys.ts";
import { COMMON_FILTER_OPTIONS } from "../src/config/filter-keys.ts";
import { commonInputOptions } from "../src/config/ingest-keys.ts";
import { BUILT_IN } from "../src/daemon/components.ts";
import type { ComponentType } from "../src/options/component.ts";
import { describe, type Schema } from "../src/options/schema.ts";
import { type Entries, section } from "../src/options/section.ts";
import { ROOT } from "./run.ts";

const cell = (text: string): string => text.replaceAll("|", "\\|");

function table(schema: Schema<unknown>): string {
  const rows = Object.entries(describe(schema).keys ?? {}).map(([key, option]) => {
    const { expects, about = "", fallback = "", required } = describe(option);
    const takes = expects.replace(/^one of /, "").replace(/\((\w+), or with a unit.*?\)/, "($1)");
    return `| \`${key}\` | ${cell(takes)} | ${required ? "required" : cell(fallback)} | ${cell(about)} |`;
  });
  return rows.length > 0
    ? ["| Key | Takes | Default | Meaning |", "|---|---|---|---|", ...rows].join("\n")
    : "No options of its own.";
}

function chapter(kind: string, common: Entries, types: readonly ComponentType<never, unknown>[]): string[] {
  return [
    `## ${kind[0]?.toUpperCase()}${kind.slice(1)}s`,
    `Each entry of \`${kind}s\` has a \`type\`, that type's options, and any of these.`,
    table(section(common)),
    ...types.flatMap(({ type, about, options }) => [`### \`${type}\` ${kind}`, about, table(section(options))]),
  ];
}

const page = `${[
  "# Reference",
  "Every key of `logjet.conf`. [Configuration](configuration.md) says how values are written. " +
    "A unit in brackets is the one that a bare number has. `npm run reference` makes this page from the code.",
  "## Keys",
  table(configSchema(BUILT_IN)),
  ...chapter("input", commonInputOptions(BUILT_IN.filters), BUILT_IN.inputs),
  ...chapter("filter", COMMON_FILTER_OPTIONS, BUILT_IN.filters),
  ...chapter("sink", COMMON_SINK_OPTIONS, BUILT_IN.sinks),
].join("\n\n")}\n`;

const path = join(ROOT, "docs/reference.md");
if (!process.argv.includes("--check")) writeFileSync(path, page);
else if (readFileSync(path, "utf8") !== page) {
  console.error("docs/reference.md is out of date; run `npm run reference`");
  process.exitCode = 1;
}
