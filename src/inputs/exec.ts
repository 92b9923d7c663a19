import { defineInput } from "../ingest/input.ts";
import { listOf, nonEmpty, required } from "../options/schema.ts";
import { text } from "../options/values.ts";
import { supervise } from "./text/command.ts";
import { checkParser, TEXT_OPTIONS } from "./text/reader.ts";
import { pump, runReading } from "./text/run.ts";

export const exec = defineInput({
  type: "exec",
  about:
    "The lines that a program prints. It is started again a second after it ends, or up to 30 s if it keeps failing.",
  options: {
    command: required(nonEmpty(listOf(text)), "The program and its arguments, as a list. There is no shell."),
    ...TEXT_OPTIONS,
  },
  rules: [
    {
      keys: ["command"],
      problem: ({ command: [name = "", ...args] }) =>
        args.length === 0 && /\s-|^[^/]*\s/.test(name) && "must be a list, such as [logread, -f]",
    },
  ],
  check: checkParser,
  create: (options, context) =>
    runReading(options, context, {}, ({ reader, stop }) =>
      supervise({ command: () => options.command, read: (output) => pump(output, reader.stream()) }, context.log, stop),
    ),
});
