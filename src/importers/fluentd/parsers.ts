// Fluentd's parsers, as filters that give the same records.
import type { Block } from "../block.ts";
import type { Draft, Entry } from "../draft.ts";
import { groupsOf, rubyRegexIn } from "../regex.ts";
import { capturing, fieldNamed } from "../spelling.ts";

const REQUEST = String.raw`\[(?<time>[^\]]*)\] "(?<method>[^ "]+)(?: +(?<path>[^ ]*) +[^ "]*)?" (?<code>\S*) (?<size>\S*)`;
const REFERER = '"(?<referer>[^"]*)" "(?<agent>[^"]*)"';
const WEB_TIME = "%d/%b/%Y:%H:%M:%S %z";
const APACHE = String.raw`^(?<host>\S*) \S* (?<user>\S*) ${REQUEST}(?: ${REFERER})?$`;
const NGINX = String.raw`^(?<remote>\S*) (?<host>\S*) (?<user>\S*) ${REQUEST}(?: ${REFERER}(?: +(?<http_x_forwarded_for>\S+))?)?$`;
const SYSLOG = String.raw`^(?<time>\S+ +\S+ \S+) (?<host>\S*) (?<ident>[\w/.-]*)(?:\[(?<pid>\d+)\])?[^:]*: *(?<message>.*)$`;

export interface Parse {
  filters: Entry[];
  /** Matches a record's first line, if records have several. */
  start?: string;
  hasTagGroup?: boolean;
}

export interface Placing {
  field?: string;
  replaces: "field" | "record" | undefined;
}

/** Of a `<parse>` block, or of the `format` in the plugin's own. */
export function parseOf(plugin: Block, draft: Draft, { field, replaces }: Placing): Parse {
  const [block = plugin] = plugin.all("parse");
  const typeKeys = block === plugin ? ["format"] : ["@type", "type"];
  const timeKey = block.text("time_key") ?? "time";
  const keepsTimeKey = block.flag("keep_time_key");
  const isUtc = block.flag("utc") || block.flag("localtime") === false;
  const timezone = block.text("timezone") ?? (isUtc ? "UTC" : undefined);
  const statedFormat = block.text("time_format")?.replace(/^%iso8601$/, "") || undefined;
  block.oneOf({ string: true, float: true, unixtime: true }, "time_type", "string");

  const timestamp = (format = statedFormat): Entry => ({
    type: "timestamp",
    field: fieldNamed(timeKey),
    format,
    timezone,
    replaces: keepsTimeKey ? undefined : "field",
  });
  const matching = (regex: string, usualFormat?: string, numbers: string[] = []): Parse => {
    const groups = groupsOf(regex);
    if (!groups.some(Boolean)) throw block.problem(typeKeys[0] as string, "the regular expression has no named group");
    const typed = [...numbers, ...numbersIn(block)].map(fieldNamed);
    const filter = {
      type: "regex",
      field,
      ...capturing(regex, fieldNamed),
      numbers: typed.length > 0 ? typed : undefined,
      "keep-empty": "matched",
      replaces,
    };
    return {
      filters: groups.includes(timeKey) ? [filter, timestamp(statedFormat ?? usualFormat)] : [filter],
      hasTagGroup: groups.includes("tag"),
    };
  };
  const columns = (delimiter: string): Parse => {
    const keys = block.list("keys") ?? [block.required("keys")];
    const filter = {
      type: "delimited",
      field,
      delimiter: block.text("delimiter") ?? delimiter,
      columns: keys.map(fieldNamed),
      replaces,
    };
    return { filters: keys.includes(timeKey) ? [filter, timestamp()] : [filter] };
  };
  const parsers: Record<string, () => Parse> = {
    apache: () => matching(APACHE, WEB_TIME),
    apache2() {
      draft.note(block.origin, 'apache2 made null of "-"; here such a size is left out, and other values keep it');
      return matching(APACHE, WEB_TIME, ["code", "size"]);
    },
    nginx: () => matching(NGINX, WEB_TIME),
    syslog: () => matching(SYSLOG, "%b %d %H:%M:%S"),
    regexp: () => matching(rubyRegexIn(block, "expression")),
    json() {
      // The filter would pass over whatever comes before the object.
      const when = { matches: { [field ?? "message"]: String.raw`^\s*\{` } };
      return { filters: [{ type: "json", field, replaces, when }, timestamp()] };
    },
    tsv: () => columns("\t"),
    none() {
      const key = block.text("message_key") ?? "message";
      return key === "message" && !field ? { filters: [] } : matching(`^(?<${key}>[\\s\\S]*)`);
    },
    multiline() {
      const parts = [...block.settings.keys()]
        .filter((key) => /^format\d+$/.test(key))
        .sort((a, b) => a.length - b.length || (a < b ? -1 : 1));
      const whole = parts.map((key) => block.required(key).replace(/^\/(.*)\/$/s, "$1")).join("");
      return {
        ...matching(rubyRegexIn(block, parts[0] ?? "format1", `/${whole}/m`)),
        start: rubyRegexIn(block, "format_firstline"),
      };
    },
  };
  const type = block.required(...typeKeys);
  return type.startsWith("/")
    ? matching(rubyRegexIn(block, typeKeys[0] as string, type))
    : block.oneOf(parsers, typeKeys)();
}

function numbersIn(block: Block): string[] {
  return (block.list("types") ?? []).flatMap((pair) => {
    const [name = "", type = ""] = pair.split(":");
    if (!["integer", "float", "string"].includes(type))
      throw block.problem("types", "can import only the types integer, float and string");
    return type === "string" ? [] : name;
  });
}
