// RFC 5424, RFC 3164, and the dialects of BusyBox, OpenWrt and Cisco. The syslog plugin passes the same cases.
import type { Setting } from "../event/civil-time.ts";
import type { Event, Fields } from "../event/event.ts";
import { SYSLOG_SEVERITIES } from "../event/severity.ts";
import { fromUnixTime, guessTime } from "../event/time.ts";
import type { Parser } from "./parser.ts";

const FACILITIES =
  "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp security console clock local0 local1 local2 local3 local4 local5 local6 local7".split(
    " ",
  );
const FACILITY_NUMBERS = FACILITIES.map((_, index) => BigInt(index));

const ISO_TIME = String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?`;
const BSD_TIME = String.raw`(?:[MTWFS][a-z]{2} )?[JFMASOND][a-z]{2}  ?\d\d? (?:\d{4} )?\d\d:\d\d:\d\d(?:\.\d+)?(?: (?:19[7-9]\d|2[01]\d\d)(?=[ :]))?`;
const TIME = `${BSD_TIME}|${ISO_TIME}`;

/** `daemon.err`, which BusyBox and OpenWrt write in place of a priority. */
const NAMED_PRIORITY = String.raw`(?:${FACILITIES.join("|")})\.(?:warn|${SYSLOG_SEVERITIES.map(({ name }) => name).join("|")})`;

/** `program[pid]:`, where the name may have spaces, or `program:`, where it may not. */
const TAG = String.raw`([^:[]{0,127}[^:[ ])\[(\d+)\]: ?|([^:[ ]{1,128}):(?: |$)`;

const RFC_3164 = new RegExp(
  String.raw`(${TIME})(?: \[(\d{1,10}(?:\.\d+)?)\](?= ${NAMED_PRIORITY} ))? +(?:(?!${NAMED_PRIORITY} )([^ []*[^ [:]) +)?(?:(${NAMED_PRIORITY}) )?(?:${TAG})?`,
  "y",
);
const RFC_5424 = new RegExp(`1 (-|${ISO_TIME}) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) `, "y");
const CISCO = new RegExp(String.raw`\d{1,10}: (?:([^ :]+): )?[*.]?(${TIME})(?:( UTC| GMT)| [A-Z]*)?: `, "y");
const BARE_TAG = new RegExp(TAG, "y");
const SD_ID = /\[([^ =\]"]+)/y;
const SD_PARAMETER = / ([^ =\]"]+)="([^"\\]*(?:\\.[^"\\]*)*)"/sy;

function matchAt(regex: RegExp, text: string, at: number): RegExpExecArray | null {
  regex.lastIndex = at;
  return regex.exec(text);
}

export const parseSyslog: Parser = (text, event, setting) => {
  const at = readPriority(text, event);
  if (readRfc3164(text, at, event, setting)) return true;
  if (at === 0) return false;
  if (readRfc5424(text, at, event, setting) || readCisco(text, at, event, setting)) return true;
  const tag = matchAt(BARE_TAG, text, at);
  setTag(event, tag?.[1] ?? tag?.[3], tag?.[2]);
  event.message = text.slice(tag ? BARE_TAG.lastIndex : at);
  return true;
};

/** Returns where it ends, or 0 if there is none. */
function readPriority(text: string, event: Event): number {
  if (text.charCodeAt(0) !== 0x3c) return 0;
  let priority = 0;
  let at = 1;
  for (let digit = text.charCodeAt(at) - 0x30; at < 4 && digit >= 0 && digit <= 9; digit = text.charCodeAt(++at) - 0x30)
    priority = priority * 10 + digit;
  if (at === 1 || text[at] !== ">" || priority > 191) return 0;
  setPriority(event, priority >> 3, priority & 7);
  return at + 1;
}

export function setPriority(event: Event, facility: number, severity: number): void {
  const { name, number } = SYSLOG_SEVERITIES[severity] as (typeof SYSLOG_SEVERITIES)[number];
  event.severity = number;
  event.severityText = name;
  event.fields.set("syslog.facility", FACILITY_NUMBERS[facility] ?? BigInt(facility));
}

function setTag(event: Event, program: string | undefined, procid: string | undefined): void {
  if (program !== undefined) event.service = program;
  if (procid !== undefined) event.fields.set("syslog.procid", procid);
}

function readRfc3164(text: string, at: number, event: Event, setting: Setting): boolean {
  const match = matchAt(RFC_3164, text, at);
  if (!match) return false;
  const [, time, exactTime, host, namedPriority, programWithPid, procid, program] = match;
  event.message = text.slice(RFC_3164.lastIndex);
  event.time =
    (exactTime === undefined
      ? guessTime(time as string, setting)
      : fromUnixTime(exactTime.padStart(exactTime.length + 9 - exactTime.search(/\.|$/), "0"))) ?? event.time;
  if (host !== undefined) event.host = host;
  if (namedPriority !== undefined) {
    const [facility = "", severity = ""] = namedPriority.split(".");
    setPriority(
      event,
      FACILITIES.indexOf(facility),
      SYSLOG_SEVERITIES.findIndex(({ name }) => name.startsWith(severity)),
    );
  }
  setTag(event, programWithPid ?? program, procid);
  return true;
}

function readRfc5424(text: string, at: number, event: Event, setting: Setting): boolean {
  const match = matchAt(RFC_5424, text, at);
  if (!match) return false;
  const [, time, host, program, procid, msgid] = match.map((field) => (field === "-" ? undefined : field));
  if (time !== undefined) event.time = guessTime(time, setting) ?? event.time;
  if (host !== undefined) event.host = host;
  setTag(event, program, procid);
  if (msgid !== undefined) event.fields.set("syslog.msgid", msgid);
  const start = readStructuredData(text, RFC_5424.lastIndex, event);
  event.message = text.slice(text[start] === "\ufeff" ? start + 1 : start);
  return true;
}

/** Returns where the message starts. Data that is malformed is left to be part of it. */
function readStructuredData(text: string, start: number, event: Event): number {
  const elements: Fields = new Map();
  let at = text[start] === "-" ? start + 1 : start;
  for (let id = at === start && matchAt(SD_ID, text, at); id; id = matchAt(SD_ID, text, at)) {
    const parameters: Fields = new Map();
    at = SD_ID.lastIndex;
    for (let found = matchAt(SD_PARAMETER, text, at); found; found = matchAt(SD_PARAMETER, text, at)) {
      const [, name = "", escaped = ""] = found;
      const value = escaped.replace(/\\(["\\\]])/g, "$1");
      const earlier = parameters.get(name);
      // A name may be repeated, as `ip` is.
      if (Array.isArray(earlier)) earlier.push(value);
      else parameters.set(name, earlier === undefined ? value : [earlier, value]);
      at = SD_PARAMETER.lastIndex;
    }
    if (text[at++] !== "]") return start;
    elements.set(id[1] as string, parameters);
  }
  if (at === start || (at < text.length && text[at] !== " ")) return start;
  if (elements.size > 0) event.fields.set("syslog.sd", elements);
  return at + 1;
}

function readCisco(text: string, at: number, event: Event, setting: Setting): boolean {
  const [, host, time, utc = ""] = matchAt(CISCO, text, at) ?? [];
  if (time === undefined) return false;
  event.message = text.slice(CISCO.lastIndex);
  event.time = guessTime(time + utc, setting) ?? event.time;
  if (host !== undefined) event.host = host;
  return true;
}
