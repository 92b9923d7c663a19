import type { Value } from "./event.ts";

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const NEEDS_ESCAPING = /["\\\x00-\x1f\ud800-\udfff]/;

/** Several times quicker than JSON.stringify, for the text that most logs hold. */
const quoted = (text: string): string => (NEEDS_ESCAPING.test(text) ? JSON.stringify(text) : `"${text}"`);

/** JSON.stringify knows neither bigint nor Map. */
export function toJson(value: Value): string {
  if (typeof value === "string") return quoted(value);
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
    if (value !== undefined) members += `${members && ","}${quoted(key)}:${toJson(value)}`;
  }
  return `{${members}}`;
}

export function toText(value: Value): string {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value === null) return "";
  return typeof value === "object" ? toJson(value) : String(value);
}
