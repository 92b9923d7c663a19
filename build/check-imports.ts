// Holds the rule of docs/architecture.md: imports point down the list of folders. The linter finds circles.
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { ROOT } from "./run.ts";

/** Highest first. Folders that share a line may not import each other. */
const LAYERS = [
  ["main.ts", "loader.ts"],
  ["cli"],
  ["daemon", "view"],
  ["importers"],
  ["extensions"],
  ["config"],
  ["inputs", "filters", "sinks"],
  ["parsers"],
  ["replay"],
  ["ingest"],
  ["protocols"],
  ["delivery"],
  ["query"],
  ["home"],
  ["readers"],
  ["store"],
  ["ledger"],
  ["otlp"],
  ["event"],
  ["options"],
  ["net"],
  ["system"],
];

const folderOf = (file: string): string => file.split("/")[0] ?? "";
const depthOf = (file: string): number => LAYERS.findIndex((layer) => layer.includes(folderOf(file)));

function violationsIn(source: string, file: string): string[] {
  if (depthOf(file) < 0) return [`src/${file}: its folder is in no layer`];
  return [...readFileSync(join(source, file), "utf8").matchAll(/(?:from|import)[ (]"(\.[^"]+\.ts)"/g)]
    .map(([, specifier = ""]) => join(dirname(file), specifier))
    .filter((imported) => !imported.endsWith(".d.ts"))
    .filter((imported) => folderOf(imported) !== folderOf(file) && depthOf(imported) <= depthOf(file))
    .map((imported) => `src/${file}: may not import src/${imported}`);
}

const source = process.argv[2] ?? join(ROOT, "src");
const violations = readdirSync(source, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".ts"))
  .flatMap((file) => violationsIn(source, file));
for (const violation of violations) console.error(violation);
process.exitCode = violations.length > 0 ? 1 : 0;
