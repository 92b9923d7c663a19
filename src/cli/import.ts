import { BUILT_IN } from "../daemon/components.ts";
import { Draft } from "../importers/draft.ts";
import { choice, text } from "../options/values.ts";
import { UsageError } from "../system/errors.ts";
import { stderrLog } from "../system/log.ts";
import type { Command, Flag } from "./command.ts";
import { print } from "./output.ts";

/** They are loaded on demand, since their tables would otherwise take up memory in every daemon. */
const IMPORTERS = {
  "fluent-bit": async () => (await import("../importers/fluent-bit/fluent-bit.ts")).importFluentBit,
  logstash: async () => (await import("../importers/logstash/logstash.ts")).importLogstash,
  fluentd: async () => (await import("../importers/fluentd/fluentd.ts")).importFluentd,
  "log-forwarder": async () => (await import("../importers/log-forwarder/log-forwarder.ts")).importLogForwarder,
};
const DIALECTS = Object.keys(IMPORTERS) as (keyof typeof IMPORTERS)[];

export const LOGSTASH_FLAGS: Record<string, Flag> = {
  config_file: { value: "FILE", about: "node-logstash: a file of URLs" },
  config_dir: { value: "DIR", about: "node-logstash: a directory of such files" },
  patterns_directories: { value: "DIRS", about: "node-logstash: where its patterns are, with commas between" },
  db_file: { value: "FILE", about: "node-logstash: its saved positions, to take over from" },
  log_level: { value: "LEVEL", about: "node-logstash: becomes log.level" },
  log_file: { value: "FILE", about: "node-logstash: becomes log.file" },
  http_max_sockets: { value: "N", about: "node-logstash: has no effect" },
};

function logstashFlagsIn(read: (flag: string) => unknown): Record<string, string> {
  const given = Object.keys(LOGSTASH_FLAGS).filter((flag) => read(flag) !== undefined);
  return Object.fromEntries(given.map((flag) => [flag, String(read(flag))]));
}

export const importCommand: Command = {
  name: "import",
  about: "print another tool's configuration as a logjet.conf",
  operands: "[FILE…]",
  flags: { from: { value: "TOOL", about: DIALECTS.join(", ") }, ...LOGSTASH_FLAGS },
  async run(args) {
    const from = args.get("from", choice(DIALECTS));
    const flags = logstashFlagsIn((flag) => args.get(flag, text));
    if (!from || (args.operands.length === 0 && !flags.config_file && !flags.config_dir))
      throw new UsageError(`usage: ljd import --from ${DIALECTS.join("|")} FILE…`);
    if (from !== "logstash" && Object.keys(flags).length > 0)
      throw new UsageError(`--${Object.keys(flags)[0]} is for --from logstash`);
    const draft = new Draft();
    const importInto = await IMPORTERS[from]();
    importInto(draft, args.operands, flags);
    draft.finish(BUILT_IN);
    if (draft.isEmpty)
      throw new UsageError(`there is nothing to import in ${args.operands.join(", ") || "those files"}`);
    await print(draft.toYaml());
  },
};

/** The keys that node-logstash's URLs and flags stand for. Undefined if there are none. */
export async function keysOfUrls(
  urls: string[],
  values: Record<string, unknown>,
  impliedUrl?: string,
): Promise<Map<string, unknown> | undefined> {
  const flags = logstashFlagsIn((flag) => values[flag]);
  if (urls.length + Object.keys(flags).length === 0) return undefined;
  const draft = new Draft();
  const importLogstash = await IMPORTERS.logstash();
  importLogstash(draft, urls, flags);
  if (impliedUrl && !draft.has("inputs")) importLogstash(draft, [impliedUrl]);
  const keys = draft.finish(BUILT_IN);
  for (const note of draft.notes) stderrLog.info(note);
  return keys;
}
