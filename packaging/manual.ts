// The manual page and the shell completion, made from the same table as `ljd --help`.
import type { Flag } from "../src/cli/command.ts";
import { COMMANDS, GLOBAL_FLAGS } from "../src/cli/commands.ts";
import { commandSynopsis, flagSynopsis } from "../src/cli/help.ts";
import { template, VERSION } from "./tree.ts";

const roff = (text: string): string => text.replaceAll("\\", "\\e").replaceAll("-", "\\-").replaceAll("…", "...");
const item = (term: string, meaning: string): string => `.TP\n.B ${roff(term)}\n${roff(meaning)}\n`;
const flagItems = (flags: Record<string, Flag>): string =>
  Object.entries(flags)
    .map(([name, flag]) => item(flagSynopsis(name, flag), flag.about))
    .join("");

export function manualPage(): string {
  const commands = COMMANDS.map(
    (command) =>
      item(commandSynopsis(command), command.about) + (command.flags ? `.RS\n${flagItems(command.flags)}.RE\n` : ""),
  );
  return template("common/ljd.1", {
    VERSION,
    COMMANDS: commands.join("").trim(),
    OPTIONS: flagItems(GLOBAL_FLAGS).trim(),
  });
}

export function bashCompletion(): string {
  const words = (flags: Record<string, Flag> = {}): string =>
    Object.keys(flags)
      .map((name) => `--${name}`)
      .join(" ");
  return template("common/completion.bash", {
    COMMANDS: COMMANDS.map(({ name }) => name).join(" "),
    GLOBAL_FLAGS: words(GLOBAL_FLAGS),
    CASES: COMMANDS.map(({ name, flags }) => `      ${name}) commands= flags="${words(flags)}" ;;`).join("\n"),
  });
}
