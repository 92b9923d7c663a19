import { unescape as percentDecoded } from "node:querystring";
import { Block } from "../block.ts";
import { CannotImport, type Origin } from "../draft.ts";

export function isComponentUrl(text: string): boolean {
  return /^(input|filter|output):\/\//i.test(text);
}

/** Of a URL that was copied with the quotes and the doubled backslashes that a shell wants. */
function withoutShellEscapes(line: string): string {
  const text = line.trim().replace(/^(["'])(.*)\1$/s, "$2");
  const runs = text.match(/\\+./gs) ?? [];
  const areAllDoubled =
    runs.every((run) => run.length % 2 === 1) && runs.some((run) => /\\[dswbDSWB.[\]()]$/.test(run));
  return areAllDoubled ? text.replaceAll("\\\\", "\\") : text;
}

/** A block that is named for the URL's kind, with its target as the argument, and its plugin among the settings. */
export function readComponentUrl(line: string, origin: Origin): Block {
  const [, kind, plugin = "", target = "", query = ""] =
    /^(input|filter|output):\/\/(\w+)(?::\/\/)?([^?]*)(?:\?(.*))?$/is.exec(withoutShellEscapes(line)) ?? [];
  if (!kind) throw new CannotImport(origin, "expected a URL that starts with input://, filter:// or output://");
  const pairs = query.split("&").filter(Boolean);
  const isTargetAnOption = !target && kind.toLowerCase() === "filter" && /^(?!only_)[^=]+$/.test(pairs[0] ?? "");
  const block = new Block(
    kind.toLowerCase(),
    origin,
    percentDecoded(isTargetAnOption ? (pairs.shift() as string) : target),
  );
  for (const pair of pairs) {
    const [, key = "", value = ""] = (/^([^=]*)=?(.*)$/s.exec(pair) ?? []).map((part) => percentDecoded(part));
    if (value !== "" || key.startsWith("only_field_exist_")) block.settings.set(key, { value, origin });
  }
  block.settings.set("plugin", { value: plugin, origin });
  return block;
}
