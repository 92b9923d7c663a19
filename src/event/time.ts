import { type CivilTime, monthNamed, nanosecondsIn, resolveTime, type Setting } from "./civil-time.ts";
import { offsetOf, UTC } from "./zone.ts";

const NANOSECONDS_PER_SECOND = 1_000_000_000n;

/** Events in a row are mostly of one minute, and a Date is slow to print. */
let minute = { number: Number.NaN, text: "" };

/** UTC, with as many fraction digits as it takes: none, 3, 6 or 9. */
export function toRfc3339(nanoseconds: bigint): string {
  const seconds = Number(nanoseconds / NANOSECONDS_PER_SECOND);
  const number = Math.floor(seconds / 60);
  if (number !== minute.number) minute = { number, text: new Date(number * 60_000).toISOString().slice(0, 17) };
  let fraction = Number(nanoseconds % NANOSECONDS_PER_SECOND);
  let digits = 9;
  for (; digits > 0 && fraction % 1000 === 0; digits -= 3) fraction /= 1000;
  const whole = minute.text + String(seconds % 60).padStart(2, "0");
  return digits > 0 ? `${whole}.${String(fraction).padStart(digits, "0")}Z` : `${whole}Z`;
}

const CLOCK = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?`;
const ZONE = String.raw`(?: ?(?<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?`;
const WEEKDAY = "(?:[a-z]{3},? )?";

const ISO = new RegExp(String.raw`^(?<year>\d{4})[-/](?<month>\d\d)[-/](?<day>\d\d)(?:[T ]${CLOCK})?${ZONE}$`, "i");

/** Only those that cannot be misread: a month is either named or follows the year. */
const SPELLINGS = [
  ISO,
  new RegExp(
    String.raw`^${WEEKDAY}(?<name>[a-z]{3}) +(?<day>\d\d?) (?:(?<year>\d{4}) )?${CLOCK}${ZONE}(?: (?<lateYear>\d{4}))?$`,
    "i",
  ),
  new RegExp(String.raw`^${WEEKDAY}(?<day>\d\d?)[-/ ](?<name>[a-z]{3})[-/ ](?<year>\d{4})[: ]${CLOCK}${ZONE}$`, "i"),
  new RegExp(String.raw`^(?<month>\d\d)-(?<day>\d\d) ${CLOCK}$`),
];

function civilTimeOf({
  year,
  lateYear,
  month,
  name,
  day,
  hour,
  minute,
  second,
  fraction,
  zone,
}: Record<string, string | undefined>): CivilTime {
  const stated = year ?? lateYear;
  return {
    year: stated === undefined ? undefined : Number(stated),
    month: name === undefined ? Number(month) : monthNamed(name),
    day: Number(day),
    hour: Number(hour ?? 0),
    minute: Number(minute ?? 0),
    second: Number(second ?? 0),
    nanosecond: nanosecondsIn(fraction),
    offset: zone === undefined ? undefined : offsetOf(zone),
  };
}

/** ISO 8601, from a bare date up to nanoseconds. Without a zone it is UTC. */
export function fromIso8601(text: string): bigint | undefined {
  const groups = ISO.exec(text)?.groups;
  return groups && resolveTime(civilTimeOf(groups), { zone: UTC, nowMs: 0 });
}

/** Unix time, in whichever of seconds, milliseconds, microseconds and nanoseconds puts it between 1973 and 5138. */
export function fromUnixTime(text: string): bigint | undefined {
  const [, whole = "", fraction = ""] = /^(\d{9,19})(?:\.(\d+))?$/.exec(text) ?? [];
  const missingDigits = 9 - 3 * Math.floor((whole.length - 9) / 3);
  const time = whole ? BigInt(whole + fraction.padEnd(9, "0").slice(0, missingDigits)) : undefined;
  return time !== undefined && time < 2n ** 64n ? time : undefined;
}

/** Lines in a row mostly have the same time. */
let latest: { text: string; setting: Setting; time: bigint | undefined } | undefined;

/** Any of the usual spellings: ISO 8601, syslog's, a web server's, logcat's, mail's, or Unix time. */
export function guessTime(text: string, setting: Setting): bigint | undefined {
  if (latest?.text === text && latest.setting === setting) return latest.time;
  let groups: Record<string, string> | undefined;
  for (const spelling of SPELLINGS) groups ??= spelling.exec(text)?.groups;
  latest = { text, setting, time: groups ? resolveTime(civilTimeOf(groups), setting) : fromUnixTime(text) };
  return latest.time;
}
