// node-logstash's names for the parts of an event, as ours.
import type { Block } from "../block.ts";
import type { Entry } from "../draft.ts";
import { allOf, fieldNamed } from "../spelling.ts";

const KEYS = new Map(
  Object.entries({
    "@message": "message",
    "@type": "tag",
    "@source_host": "host",
    "@timestamp": "@timestamp",
  }),
);

export const field = (name: string): string => (name === "message" ? "fields.message" : fieldNamed(name));

export const keyOrField = (name: string): string => KEYS.get(name) ?? field(name);

export function templateOf(text: string): string {
  return text.replace(/#\{([^}]*)\}/g, (_, name: string) => `#{${keyOrField(name)}}`);
}

export function conditionOf(block: Block): Entry | undefined {
  const after = (prefix: string): string[] =>
    [...block.settings.keys()]
      .filter((key) => key.startsWith(prefix) && block.text(key) !== undefined)
      .map((key) => key.slice(prefix.length));
  const type = block.text("only_type", ...(block.name === "filter" ? ["type"] : []));
  const equals = after("only_field_equal_").map((name) => [field(name), block.text(`only_field_equal_${name}`)]);
  if (type) equals.unshift(["tag", type]);
  const exists = after("only_field_exist_").map(field);
  return allOf([
    equals.length > 0 ? { equals: Object.fromEntries(equals) } : undefined,
    exists.length > 0 ? { exists } : undefined,
  ]);
}
