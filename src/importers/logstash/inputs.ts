import { resolve } from "node:path";
import { type Block, NOT_NEEDED } from "../block.ts";
import type { Draft, Entry } from "../draft.ts";
import { asConstant, asGlob, NO_CLIENT_LIMIT } from "../spelling.ts";

const OWN_HOST = "#{@hostname}";

/** A Logstash event brings its own source and host, so these are set first. */
function unserializing(source: string, host: string | undefined, ...first: Entry[]): Entry[] {
  return [
    ...first,
    { type: "set", fields: { "@source": asConstant(source), host } },
    { type: "parse", parser: "node-logstash" },
  ];
}

/** For an input that has parsed the event already. */
function whereMissing(source: string): Entry[] {
  return Object.entries({ "@source": asConstant(source), host: OWN_HOST }).map(([name, value]) => ({
    type: "set",
    fields: { [name]: value },
    when: { not: { exists: name } },
  }));
}

function stream(block: Block, draft: Draft, listen: string, source: string): Entry {
  draft.note(block.origin, "an event ends with its line or its connection, and not wherever a read happens to end");
  return { type: "socket", listen, ...NO_CLIENT_LIMIT, filters: unserializing(source, OWN_HOST) };
}

const sourceName = (plugin: string, { argument }: Block): string =>
  `${plugin}_${argument.replace(/^.*@/, "").replace(/:(?=\d+$)/, "_")}`;

export function inputOf(block: Block, draft: Draft, dbFile: string | undefined): Entry {
  const target = block.argument;
  const inputs: Record<string, () => Entry> = {
    file() {
      if (!target) throw block.problem("", "the file input needs a path");
      const start = block.text("start_index") ?? "end";
      block.leaveOut(draft, "logjet follows any rotation", ["use_tail", "wait_delay_after_renaming"]);
      block.leaveOut(draft, "files are read as UTF-8", ["buffer_encoding"]);
      block.leaveOut(draft, NOT_NEEDED, ["buffer_size"]);
      const takeOver = dbFile === undefined ? undefined : { from: "logstash", file: resolve(dbFile) };
      return {
        type: "tail",
        paths: [asGlob(target)],
        start: start === "0" ? "beginning" : start,
        "take-over": takeOver,
        filters: unserializing(target, OWN_HOST),
      };
    },
    udp: () => ({
      type: "socket",
      listen: `udp://${target}`,
      filters: unserializing(block.text("source") ?? sourceName("udp", block), undefined, { type: "trim" }),
    }),
    tcp: () => stream(block, draft, `tcp://${target}`, sourceName("tcp", block)),
    unix: () => stream(block, draft, `unix://${resolve(target)}`, `unix_${target}`),
    stdin: () => ({ type: "stdin", filters: unserializing("stdin", OWN_HOST) }),
    zeromq: () => ({
      type: "zeromq",
      listen: zeromqAddress(target),
      ...NO_CLIENT_LIMIT,
      filters: whereMissing(`zeromq_${target}`),
    }),
    redis: () => ({
      type: "redis",
      url: `redis://${target}`,
      [block.flag("pattern_channel") ? "pattern" : "channel"]: block.required("channel"),
      filters: whereMissing(sourceName("redis", block)),
    }),
  };
  block.oneOf({ json_logstash: true }, "unserializer", "json_logstash");
  const { filters, ...input } = block.oneOf(inputs, "plugin")();
  return { ...input, tag: block.text("type"), filters };
}

export function zeromqAddress(target: string): string {
  return target.replace(/^ipc:/, "unix:").replace("//*:", "//0.0.0.0:");
}
