import { parseArgs } from "node:util";
import manifest from "../../package.json" with { type: "json" };
import { ConfigError } from "../config/document.ts";
import { loadConfig } from "../config/load.ts";
import { BUILT_IN } from "../daemon/components.ts";
import { isComponentUrl } from "../importers/logstash/url.ts";
import { suggestion } from "../options/section.ts";
import { codeOf, Failure, messageOf, UsageError } from "../system/errors.ts";
import { stderrLog, writeToStderr } from "../system/log.ts";
import { Arguments, type Command, type Flag, QuietFailure } from "./command.ts";
import { COMMANDS, DEFAULT_COMMAND, GLOBAL_FLAGS } from "./commands.ts";
import { commandSynopsis, helpFor } from "./help.ts";
import { keysOfUrls, LOGSTASH_FLAGS } from "./import.ts";
import { OutputClosed, print } from "./output.ts";
import { listPlugins } from "./plugins.ts";

/** Returns the exit status: 0 done, 1 failed, 2 wrong usage or configuration. */
export async function runCommandLine(argv: string[]): Promise<number> {
  try {
    await dispatch(argv);
    return 0;
  } catch (error) {
    if (error instanceof OutputClosed) return 0;
    if (error instanceof QuietFailure) return 1;
    if (error instanceof ConfigError) error.lines.forEach(writeToStderr);
    else if (error instanceof UsageError || error instanceof Failure || codeOf(error))
      stderrLog.error(messageOf(error));
    else throw error;
    return error instanceof UsageError ? 2 : 1;
  }
}

async function dispatch(argv: string[]): Promise<void> {
  const named = commandNamedIn(argv);
  const command = named ?? DEFAULT_COMMAND;
  const takesUrls = command.impliedUrl !== undefined;
  const flags = { ...GLOBAL_FLAGS, ...command.flags, ...(takesUrls && LOGSTASH_FLAGS) };
  const { values, positionals, tokens } = parse(argv, flags);
  for (const token of tokens) if (token.kind === "option") checkFlag(token, flags);
  if (values.help) return print(helpFor(named));
  if (values.version) return print([`ljd ${manifest.version}`]);

  const urls = takesUrls ? positionals.filter(isComponentUrl) : [];
  const operands = positionals.slice(named ? 1 : 0).filter((each) => !urls.includes(each));
  const expected = command.operands ?? "";
  const most = expected.includes("…") ? Number.POSITIVE_INFINITY : Number(expected !== "");
  if (operands.length > most || (operands.length === 0 && /^\w/.test(expected))) {
    throw new UsageError(`usage: ljd ${commandSynopsis(command)} [OPTIONS]`);
  }
  const additions = takesUrls ? await keysOfUrls(urls, values, command.impliedUrl) : undefined;
  const source = { path: values.config as string | undefined, overrides: (values.set ?? []) as string[], additions };
  if (values.plugins) return listPlugins(loadConfig(source, BUILT_IN, "look"));
  await command.run(
    new Arguments(values, operands, (purpose, files) => loadConfig({ ...source, files }, BUILT_IN, purpose)),
  );
}

/** Options may come before the command, so finding it takes knowing which of them have a value. */
function commandNamedIn(argv: string[]): Command | undefined {
  const [name] = parse(argv, Object.assign({}, GLOBAL_FLAGS, ...COMMANDS.map(({ flags }) => flags))).positionals;
  const command = COMMANDS.find((each) => each.name === name);
  if (command || name === undefined || isComponentUrl(name)) return command;
  const names = COMMANDS.map((each) => each.name);
  throw new UsageError(`unknown command "${name}"${suggestion(name, names) || "; see ljd --help"}`);
}

function parse(args: string[], flags: Record<string, Flag>) {
  const options = Object.entries(flags).map(([name, { value, short, repeatable = false }]) => {
    return [name, { type: value ? "string" : "boolean", multiple: repeatable, ...(short && { short }) }] as const;
  });
  return parseArgs({ args, options: Object.fromEntries(options), strict: false, tokens: true });
}

function checkFlag(token: { name: string; rawName: string; value?: string }, flags: Record<string, Flag>): void {
  const flag = Object.hasOwn(flags, token.name) ? flags[token.name] : undefined;
  if (!flag) {
    const known = Object.keys(flags).map((name) => `--${name}`);
    throw new UsageError(`unknown option "${token.rawName}"${suggestion(token.rawName, known) || "; see ljd --help"}`);
  }
  if (flag.value && token.value === undefined) throw new UsageError(`${token.rawName} needs a value: ${flag.value}`);
  if (!flag.value && token.value !== undefined) throw new UsageError(`${token.rawName} takes no value`);
}
