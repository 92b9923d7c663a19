import { numberOf } from "../event/json.ts";
import { keepEmptyFields, spellTimeLocally } from "../event/logstash.ts";
import { assign } from "../event/lookup.ts";
import { setSeverity } from "../event/severity.ts";
import { guessTime } from "../event/time.ts";
import type { TimeFormat } from "../event/time-format.ts";
import type { UserRegex } from "../system/user-regex.ts";
import type { Parser } from "./parser.ts";

export interface Pattern {
  regex: UserRegex;
  /** For the groups in order. Without them, the named groups count. */
  names: string[] | undefined;
  /** Must be numbers; one that is not is left out. */
  numbers: string[];
  /** Any other value that is plainly a number becomes one too. */
  guessesNumbers: boolean;
  timeFormat: TimeFormat | undefined;
  /** `all` includes a group that took no part in the match. */
  keepEmpty?: "none" | "matched" | "all";
  asLogstash?: boolean;
}

const ALIASES = new Map(Object.entries({ "@message": "message", "@source_host": "host", "@timestamp": "timestamp" }));

const TEXT_KEYS = ["message", "host", "service", "tag"];

/** No sign, and no zero in front that a number would lose. */
const PLAIN_NUMBER = /^(0|[1-9]\d*)([.,]\d+)?$/;

/** A group named as one of the event's keys sets that key. One named `time` or `timestamp` sets the time if it can be read. */
export function patternParser({
  regex,
  names,
  numbers,
  guessesNumbers,
  timeFormat,
  keepEmpty = "none",
  asLogstash = false,
}: Pattern): Parser {
  return (text, event, setting) => {
    const match = regex.exec(text);
    if (!match) return false;
    const captures =
      names?.map((name, index) => [name, match[index + 1]] as const) ?? Object.entries(match.groups ?? {});
    for (const [written, value = keepEmpty === "all" ? "" : undefined] of captures) {
      const name = ALIASES.get(written) ?? written;
      if (!name || value === undefined || (value === "" && name !== "message" && keepEmpty === "none")) continue;
      const isTime = name === "time" || name === "timestamp";
      const time = isTime ? (timeFormat ? timeFormat.parse(value, setting) : guessTime(value, setting)) : undefined;
      if (time !== undefined) {
        event.time = time;
        if (asLogstash) spellTimeLocally(event);
      } else if ((isTime && asLogstash) || (name === "severity" && setSeverity(event, value))) continue;
      else if (numbers.includes(name) || (guessesNumbers && !TEXT_KEYS.includes(name) && PLAIN_NUMBER.test(value)))
        assign(event, name, numberOf(value.replace(",", ".")));
      else assign(event, name, value);
    }
    if (asLogstash) keepEmptyFields(event);
    return true;
  };
}
