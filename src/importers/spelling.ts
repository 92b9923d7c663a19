// Another tool's text, spelled so that it means the same to us.
import { resolve } from "node:path";
import type { Block } from "./block.ts";
import { type Entry, VARIABLE } from "./draft.ts";
import { groupsOf } from "./regex.ts";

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

/** A service starts in another directory. What a variable holds is taken to be absolute. */
export const absolute = (path: string): string => (path.startsWith(VARIABLE) ? path : resolve(path));

export const asFileTemplate = (path: string): string => asConstant(absolute(path)).replaceAll("%", "%%");
export const asGlob = (path: string): string => absolute(path).replace(/[*?[{]/g, "[$&]");

/** An input's TLS. The other tools allow a CA file that they do not use, which we refuse. */
export function serverTls(certFile: string, keyFile: string, checksClients?: boolean, caFile?: string): Entry {
  return {
    "cert-file": absolute(certFile),
    "key-file": absolute(keyFile),
    "require-client-cert": checksClients,
    "ca-file": checksClients && caFile ? absolute(caFile) : undefined,
  };
}

export function hostAndPort(host: string, block: Block, usualPort: string): string {
  const port = block.text("port") ?? usualPort;
  if (!port.includes(VARIABLE) && !(/^\d+$/.test(port) && Number(port) <= 65_535))
    throw block.problem("port", "port must be a number up to 65535");
  return `${host.includes(":") && !host.startsWith("[") ? `[${host}]` : host}:${port}`;
}

/** The keys of a `regex` filter that puts each group where `place` says. */
export function capturing(regex: string, place: (group: string) => string): Entry {
  const groups = groupsOf(regex);
  const places = groups.map((group) => group && place(group));
  if (places.every((each, index) => each === groups[index] && /^(|[a-z_]\w*)$/i.test(each))) return { regex };
  // Other dialects allow names that JavaScript does not.
  const unnamed = groups.reduce(
    (rest, group) =>
      /^(|[a-z_]\w*)$/i.test(group) ? rest : rest.replace(`?<${group}>`, "").replace(`?P<${group}>`, ""),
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
