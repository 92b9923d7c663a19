import { type Event, timeOf, type Value } from "./event.ts";
import { severityTextOf } from "./severity.ts";
import { toRfc3339 } from "./time.ts";

/** JSON.stringify knows neither bigint nor Map. */
export function toJson(value: Value): string {
  if (typeof value === "bigint") return String(value);
  if (value instanceof Map) return objectToJson(value);
  if (Array.isArray(value)) return `[${value.map(toJson).join(",")}]`;
  if (value instanceof Uint8Array || (typeof value === "number" && !Number.isFinite(value)))
    return `"${toText(value)}"`;
  return JSON.stringify(value);
}

/** Leaves out the entries that are undefined. */
export function objectToJson(entries: Iterable<readonly [string, Value | undefined]>): string {
  let members = "";
  for (const [key, value] of entries) {
    if (value !== undefined) members += `${members && ","}${JSON.stringify(key)}:${toJson(value)}`;
  }
  return `{${members}}`;
}

export function toText(value: Value): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value === null) return "";
  return typeof value === "object" ? toJson(value) : String(value);
}

export function formatJson(event: Event): string {
  return objectToJson([
    ["time", timeOf(event) ? toRfc3339(timeOf(event)) : undefined],
    ["severity", severityTextOf(event)],
    ["severityNumber", event.severity || undefined],
    ["message", event.message ?? undefined],
    ["host", event.host],
    ["service", event.service],
    ["tag", event.tag],
    ["fields", event.fields.size > 0 ? event.fields : undefined],
    ["resource", event.resource.size > 0 ? new Map(event.resource) : undefined],
  ]);
}

/** For people: `2025-03-04T10:15:30Z ERROR gw7 modemd: no carrier port=2`. */
export function formatLine(event: Event): string {
  const origin = [event.host, event.service ?? event.tag].filter(Boolean).join(" ");
  const fields = [...event.fields].map(([key, value]) => `${key}=${toJson(value)}`);
  return [toRfc3339(timeOf(event)), severityTextOf(event), origin && `${origin}:`, toText(event.message), ...fields]
    .filter(Boolean)
    .join(" ");
}

/** One level. A field with the name of one of the event's keys takes its place. */
export function formatFlat(event: Event): string {
  const { message, host, service, tag, fields } = event;
  const keys = {
    time: toRfc3339(timeOf(event)),
    severity: severityTextOf(event),
    message: message ?? undefined,
    host,
    service,
    tag,
  };
  return objectToJson(new Map([...Object.entries(keys), ...fields]));
}

/** As Fluentd's file output writes it: the time, the tag and the record, with tabs between. */
export function formatFluentd(event: Event): string {
  const record = objectToJson(new Map([["message", event.message ?? undefined], ...event.fields]));
  return `${toRfc3339(timeOf(event)).replace(/\.\d+/, "")}\t${event.tag?.replace(/\s/g, "_") ?? ""}\t${record}`;
}
