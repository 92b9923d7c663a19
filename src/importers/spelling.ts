// Another tool's text, spelled so that it means the same to us.
import { resolve } from "node:path";
import type { Entry } from "./draft.ts";

/** The other tools take any number of clients. */
export const NO_CLIENT_LIMIT = { "max-clients": 65_535 };

/** Their files are for anyone to read, less the umask. */
export const READABLE = { mode: "0644" };

const OUR_KEYS = /^(host|service|tag|severity|time|timestamp|@message|@source_host|@timestamp|fields\..*)$/;

/** For a field whose name we would take for one of the event's keys. */
export function fieldNamed(name: string): string {
  return OUR_KEYS.test(name) ? `fields.${name}` : name;
}

export const asConstant = (text: string): string => text.replaceAll("#{", "#{#}{");

/** Each path is made absolute, since a service starts in another directory. */
export const asFileTemplate = (path: string): string => asConstant(resolve(path)).replaceAll("%", "%%");
export const asGlob = (path: string): string => resolve(path).replace(/[*?[{]/g, "[$&]");

export function hostAndPort(host: string, port: string): string {
  return `${host.includes(":") && !host.startsWith("[") ? `[${host}]` : host}:${port}`;
}

/** The name of each capturing group, in order; empty for one without. */
export function groupsOf(regex: string): string[] {
  const parts = regex.matchAll(/\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]|(\((?!\?))|\(\?P?<(?![=!])([^>]*)>/gs);
  return [...parts].flatMap(([, unnamed, name]) => name ?? (unnamed ? "" : []));
}

/** The keys of a `regex` filter that puts each group where `place` says. */
export function capturing(regex: string, place: (group: string) => string): Entry {
  const groups = groupsOf(regex);
  const places = groups.map((group) => group && place(group));
  if (places.every((each, index) => each === groups[index] && /^(|[a-z_]\w*)$/i.test(each))) return { regex };
  // Other dialects allow names that JavaScript does not.
  const unnamed = groups.reduce(
    (rest, group) => (/^(|[a-z_]\w*)$/i.test(group) ? rest : rest.replace(`?<${group}>`, "")),
    regex,
  );
  return { regex: unnamed, fields: places.join(",") };
}

/** Undefined for no condition at all. */
export function allOf(conditions: (Entry | undefined)[]): Entry | undefined {
  const given = conditions.filter((each) => each !== undefined);
  const keys = given.flatMap(Object.keys);
  return keys.length === 0
    ? undefined
    : new Set(keys).size === keys.length
      ? Object.assign({}, ...given)
      : { all: given };
}

/** Filters that do nothing unless `condition` holds. */
export function limitedTo(condition: Entry | undefined, filters: Entry[]): Entry[] {
  return filters.map((filter) => ({ ...filter, when: allOf([condition, filter.when as Entry | undefined]) }));
}
