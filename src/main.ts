import "./system/runtime-tuning.ts";
import { runCommandLine } from "./cli/run.ts";
import { exit } from "./system/addon.ts";

void runCommandLine(process.argv.slice(2)).then(exit);
