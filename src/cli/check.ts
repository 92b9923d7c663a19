import { stderrLog } from "../system/log.ts";
import { counted } from "../system/text.ts";
import type { Command } from "./command.ts";
import { print } from "./output.ts";

export const check: Command = {
  name: "check",
  about: "validate the configuration; binds and writes nothing",
  async run(args) {
    const { inputs, sinks, file, buffer, cautions } = args.config("check");
    for (const caution of cautions) stderrLog.warn(caution);
    await print([
      `ok: ${counted(inputs.length, "input")}, ${counted(sinks.length, "sink")}, ${buffer ? "buffer in memory" : `spool in ${file.directory}`}`,
    ]);
  },
};
