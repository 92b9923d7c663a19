// Runs every *.test.ts, or those whose path holds one of the arguments.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { IS_LONG } from "./torture/form.ts";

const words = process.argv.slice(2);
const files = readdirSync(import.meta.dirname, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".test.ts") && (words.length === 0 || words.some((word) => file.includes(word))))
  .sort()
  .map((file) => join(import.meta.dirname, file));
if (files.length === 0) throw new Error(`no test file matches ${words.join(" ")}`);

const timeoutMs = IS_LONG ? 7_200_000 : 900_000;
// Some of the long forms take a fixed time, so they all start at once.
const concurrency = IS_LONG ? files.length : 3;
const flags = [
  "--import=tsx",
  "--test",
  `--test-concurrency=${concurrency}`,
  "--test-reporter=spec",
  `--test-timeout=${timeoutMs}`,
];
process.exitCode = spawnSync(process.execPath, [...flags, ...files], { stdio: "inherit" }).status ?? 1;
