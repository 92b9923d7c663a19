import { counted } from "../system/text.ts";
import type { Command } from "./command.ts";
import { print } from "./output.ts";

export const check: Command = {
  name: "check",
  about: "validate the configuration; binds and writes nothing",
  async run(args) {
    const { inputs, sinks, file } = args.config();
    await print([
      `ok: ${counted(inputs.length, "input")}, ${counted(sinks.length, "sink")}, spool in ${file.directory}`,
    ]);
  },
};
