import "./system/runtime-tuning.ts";
import { runCommandLine } from "./cli/run.ts";

// A name lookup that hangs, or a plugin's thread, must not keep a finished process alive.
void runCommandLine(process.argv.slice(2)).then((status) => process.exit(status));
