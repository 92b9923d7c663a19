// Logstash's event of 2013. What has no place in ours is kept in one field, so that it comes out as it went in.
import { type Event, FILE_PATH, type Fields, timeOf, type Value } from "./event.ts";
import { fromIso8601 } from "./time.ts";
import { TimeFormat } from "./time-format.ts";
import { objectToJson } from "./value-text.ts";
import { LOCAL } from "./zone.ts";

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

const isInFields = (key: string): boolean => key !== REST && key !== SOURCE && key !== FILE_PATH;

/** Those that belong in `@fields`. */
export function logstashFieldsOf({ fields }: Event): Fields {
  return new Map([...fields].filter(([key]) => isInFields(key)));
}

function restOf({ fields }: Event): Fields {
  const rest = fields.get(REST);
  return rest instanceof Map ? rest : new Map();
}

/** A copy, since the pieces of a split event share the map. */
function keep(event: Event, key: string, value: Value): void {
  event.fields.set(REST, new Map(restOf(event)).set(key, value));
}

/** So that `@fields` is written even if it is empty. */
export function keepEmptyFields(event: Event): void {
  for (const key of event.fields.keys()) if (isInFields(key)) return;
  keep(event, "@fields", new Map());
}

const WITH_OFFSET = new TimeFormat("%FT%T.%L%z");

/** As node-logstash writes a time that it has parsed. */
export function spellTimeLocally(event: Event): void {
  keep(event, "@timestamp", WITH_OFFSET.format(event.time, LOCAL));
}

/** As it was spelled, unless the time has changed since. */
function timestampOf(event: Event): Value {
  const kept = restOf(event).get("@timestamp");
  const meant = typeof kept === "string" ? fromIso8601(kept) : undefined;
  const isStale = meant !== undefined && meant / 1_000_000n !== event.time / 1_000_000n;
  return kept === undefined || isStale ? isoMilliseconds(timeOf(event)) : kept;
}

/** `@timestamp`, or a key that came with the event and has no place in ours, such as `@tags`. */
export function logstashKeyOf(event: Event, key: string): Value | undefined {
  return key === "@timestamp" ? timestampOf(event) : restOf(event).get(key);
}

export function formatLogstash(event: Event): string {
  const fields = logstashFieldsOf(event);
  const object = new Map<string, Value | undefined>([
    ["@message", event.message],
    [SOURCE, event.fields.get(SOURCE) ?? event.fields.get(FILE_PATH)],
    ["@source_host", event.host],
    ["@type", event.tag],
    ["@timestamp", undefined],
    ["@fields", undefined],
    ...restOf(event),
  ]).set("@timestamp", timestampOf(event));
  if (fields.size > 0) object.set("@fields", fields);
  return objectToJson(object);
}
