import { isDeepStrictEqual } from "node:util";
import type { Event, Value } from "../event/event.ts";
import { assign, lookUp } from "../event/lookup.ts";
import { userRegex } from "../event/options.ts";
import { changing, defineFilter } from "../ingest/filter.ts";
import { listOf, required, withDefault } from "../options/schema.ts";
import { text } from "../options/values.ts";

const KEYS = ["message", "host", "service", "tag"] as const;

/** Events that go on sharing a resource are stored under one. */
function changeResource(event: Event, to: (value: Value) => Value): void {
  const changed = new Map([...event.resource].map(([key, value]) => [key, to(value)]));
  if (!isDeepStrictEqual(changed, event.resource)) event.resource = changed;
}

export const replace = defineFilter({
  type: "replace",
  about:
    "Replaces every match, also inside lists and maps. If it fails, it blanks its targets, so it is safe for masking secrets.",
  options: {
    regex: required(userRegex, "What to replace."),
    with: withDefault(text, "", "`$1` and `$<name>` are groups, and `$$` is a dollar sign."),
    field: withDefault(
      listOf(text),
      "message",
      "Where. `*` is the message, host, service and tag, and every field and resource attribute.",
    ),
  },
  create(options) {
    const replaced = (value: Value): Value => {
      if (value instanceof Map) return new Map([...value].map(([key, each]) => [key, replaced(each)]));
      if (Array.isArray(value)) return value.map(replaced);
      if (value instanceof Uint8Array)
        return Buffer.from(replaced(Buffer.from(value).toString("latin1")) as string, "latin1");
      const result = value === null ? "null" : options.regex.replaceAll(String(value), options.with);
      return result === String(value) ? value : result;
    };
    const change = (event: Event, to: (value: Value) => Value): void => {
      const everything = (): string[] => [
        ...KEYS.filter((key) => (event[key] ?? undefined) !== undefined),
        ...[...event.fields.keys()].map((key) => `fields.${key}`),
      ];
      const targets = options.field.flatMap((name) => (name === "*" ? everything() : name));
      if (options.field.includes("*") && event.resource.size > 0) changeResource(event, to);
      for (const [name, value] of targets.map((each) => [each, lookUp(event, each)] as const)) {
        if (value !== undefined) assign(event, name, to(value));
      }
    };
    return { ...changing((event) => change(event, replaced)), onFailure: (event) => change(event, () => "") };
  },
});
