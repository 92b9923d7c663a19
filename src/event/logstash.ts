// Logstash's event of 2013. What has no place in ours is kept in one field, so that it comes out as it went in.
import { type Event, FILE_PATH, type Fields, timeOf, type Value } from "./event.ts";
import { fromIso8601 } from "./time.ts";
import { objectToJson } from "./value-text.ts";

const REST = "logstash.rest";

/** Where the event came from. A file's path stands in for it. */
export const SOURCE = "@source";

const isoMilliseconds = (time: bigint): string => new Date(Number(time / 1_000_000n)).toISOString();

/** Returns whether the object is one. It takes the object over. */
export function readLogstash(object: Fields, event: Event): boolean {
  if (!object.has("@message")) return false;
  const take = (key: string): string | undefined => {
    const value = object.get(key);
    return typeof value === "string" && object.delete(key) ? value : undefined;
  };
  event.message = object.get("@message") ?? null;
  object.delete("@message");
  event.host = take("@source_host") ?? event.host;
  event.tag = take("@type") ?? event.tag;
  const source = take(SOURCE);
  if (source !== undefined) event.fields.set(SOURCE, source);
  const stamp = object.get("@timestamp");
  event.time = (typeof stamp === "string" ? fromIso8601(stamp) : undefined) ?? event.time;
  if (stamp === isoMilliseconds(event.time)) object.delete("@timestamp");
  const fields = object.get("@fields");
  if (fields instanceof Map && fields.size > 0 && object.delete("@fields"))
    for (const [key, value] of fields) event.fields.set(key, value);
  if (object.size > 0) event.fields.set(REST, object);
  return true;
}

/** Those that belong in `@fields`. */
export function logstashFieldsOf({ fields }: Event): Fields {
  return new Map([...fields].filter(([key]) => key !== REST && key !== SOURCE && key !== FILE_PATH));
}

export function formatLogstash(event: Event): string {
  const fields = logstashFieldsOf(event);
  const rest = event.fields.get(REST);
  const object = new Map<string, Value | undefined>([
    ["@message", event.message],
    [SOURCE, event.fields.get(SOURCE) ?? event.fields.get(FILE_PATH)],
    ["@source_host", event.host],
    ["@type", event.tag],
    ["@timestamp", isoMilliseconds(timeOf(event))],
    ["@fields", undefined],
    ...(rest instanceof Map ? rest : []),
  ]);
  if (fields.size > 0) object.set("@fields", fields);
  return objectToJson(object);
}
