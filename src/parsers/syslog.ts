// RFC 5424, RFC 3164, and the dialects of devices. What is doubtful stays in the message, since a missing host or time
// is better than a wrong one. The syslog plugin passes the same cases.
import { hostname } from "node:os";
import type { Setting } from "../event/civil-time.ts";
import type { Event, Fields } from "../event/event.ts";
import { SYSLOG_SEVERITIES } from "../event/severity.ts";
import { fromUnixTime } from "../event/time.ts";
import type { Parser } from "./parser.ts";
import { beginsProse } from "./syslog-prose.ts";
import { LOCAL_TIME, RFC_3339_TIME, setTime, TIME } from "./syslog-time.ts";

const FACILITIES =
  "kern user mail daemon auth syslog lpr news uucp cron authpriv ftp ntp security console clock local0 local1 local2 local3 local4 local5 local6 local7".split(
    " ",
  );
const FACILITY_NUMBERS = FACILITIES.map((_, index) => BigInt(index));

/** `daemon.err`, which BusyBox and OpenWrt write in place of a priority. */
const NAMED_PRIORITY = String.raw`(?:${FACILITIES.join("|")})\.(?:warn|${SYSLOG_SEVERITIES.map(({ name }) => name).join("|")})`;

const COUNTER = String.raw`\d{1,10}`;

/** The words with which a message often begins where a host might stand. */
const NO_HOST = "TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|CRITICAL|FATAL|last(?= message repeated)";
const HOST_NAME = String.raw`(?!(?:${COUNTER}|${NO_HOST}|${NAMED_PRIORITY})(?:[ :]|$))[\w\x80-\uffff][\w.@/\x80-\uffff-]{0,254}`;
const IPV6_ADDRESS = String.raw`(?:[\da-fA-F]{0,4}:){2,7}[\da-fA-F.]{1,15}(?:%\w+)?`;

/** JSON, markup and `key=value` have colons too, and are no program's name. */
const IN_A_NAME = String.raw`[^:[{}"=|<>\s]`;
const NAME = `(?!${COUNTER}:)${IN_A_NAME}{1,128}`;
const SPACED_NAME = `${NAME}(?: ${IN_A_NAME}{1,64}){0,7}`;

/** Such as `%SYS-5-CONFIG_I`, with which Cisco begins a message. */
const MNEMONIC = String.raw`%[A-Z][\w-]{0,64}-\d-\w`;

const sticky = (source: string): RegExp => new RegExp(source, "y");

/** `program[pid]:`, where the name may have spaces, or one of the forms in `withoutPid` and `withoutColon`. */
const tagOf = (withoutPid: string, withoutColon: string): RegExp =>
  sticky(String.raw`(${SPACED_NAME})\[(\d+)\]: ?|(${NAME})\[(\d+)\] ${withoutColon}|(${withoutPid}):(?: |$)`);
const TAG = tagOf(NAME, "");
const LOCAL_TAG = tagOf(SPACED_NAME, "");
/** With no header before it, `list[3] is empty` is only a message. */
const BARE_TAG = tagOf(NAME, String.raw`(?=\(.{0,256}\):)`);

const timestampOf = (time: string): RegExp =>
  sticky(String.raw`(?:1 )?(${time})(?: \[(\d{1,10}(?:\.\d+)?)\](?= ${NAMED_PRIORITY} ))?:?(?: +|$)`);
const TIMESTAMP = timestampOf(TIME);
const LOCAL_TIMESTAMP = timestampOf(LOCAL_TIME);
const NO_TIMESTAMP = sticky(String.raw`- (?=[^ ]+ ${NAME}(?:\[\d+\])?: )`);
/** AIX says that it has forwarded a line, Cisco may put a colon after the name, and some UniFi devices give their name twice. */
const HOST = sticky(
  String.raw`(?:Message forwarded from |(?=[^ ]+ ${MNEMONIC}))(${HOST_NAME}): |(${HOST_NAME}|${IPV6_ADDRESS}) +(?:\2 )?|(?:-|\(none\)) +`,
);
const PRIORITY_BY_NAME = sticky(`(${NAMED_PRIORITY}) `);
/** UniFi puts its MAC address, model and firmware before the program. */
const DEVICE = sticky(String.raw`(?:\(")?((?:[\w-]{1,32},)?[\da-fA-F]{12},[\w.+-]{1,64})(?:"\)|:)(?: :)? `);

const RFC_5424 = sticky(`1 (-|${RFC_3339_TIME}) ([^ ]+) ([^ ]+) ([^ ]+) (-|[^ ]+(?= [-[]|$))(?: |$)`);

const UPTIME = String.raw`\d+:\d\d:\d\d(?:\.\d+)?|\d+[ywd]\d+[wdh]`;
const CARD = String.raw`[A-Z\d]{1,4}(?:/\w{1,8}){2,3}`;
/** Every part is optional: two counters, the host, the card in a chassis, and the time or uptime. A zone can have any name. */
const CISCO = sticky(
  `(?:: )?(${COUNTER}: )?(?:${COUNTER}: )?(?:(?!${UPTIME})(${HOST_NAME})(?:: | (?=${CARD}:)))?(?:${COUNTER}: )?(?:(${CARD}):)?` +
    `(?:(${TIME}(?: [A-Za-z]{2,7}(?=:))?) ?: |(?=(?:(?:${UPTIME}): )?${MNEMONIC}))(?=(${MNEMONIC})?)`,
);

// biome-ignore lint/suspicious/noControlCharactersInRegex: a colour starts with an escape
const COLOUR = /\x1b\[[\d;]*m/g;
const SD_ID = /\[([^ =\]"]+)/y;
const SD_PARAMETER = / ([^ =\]"]+)= ?"([^"\\]*(?:\\.[^"\\]*)*)"/sy;

function matchAt(regex: RegExp, text: string, at: number): RegExpExecArray | null {
  regex.lastIndex = at;
  return regex.exec(text);
}

function parse(line: string, event: Event, setting: Setting, isLocal: boolean): boolean {
  const text = withPlainHeader(line);
  const at = readPriority(text, event);
  if (readRfc5424(text, at, event, setting) || readCisco(text, at, event, setting)) return true;
  const afterTime = readTimestamp(isLocal ? LOCAL_TIMESTAMP : TIMESTAMP, text, at, event, setting);
  if (afterTime !== undefined) readAfterTimestamp(text, afterTime, event, isLocal);
  else if (at > 0) readTag(BARE_TAG, text, at, event);
  return afterTime !== undefined || at > 0;
}

export const parseSyslog: Parser = (text, event, setting) => parse(text, event, setting, false);

/** For what programs write to `/dev/log`, which has no host. */
export const parseLocalSyslog: Parser = (text, event, setting) => parse(text, event, setting, true);

/** Colours that begin only in the message are the message's own. */
function withPlainHeader(line: string): string {
  const colour = line.indexOf("\x1b[");
  if (colour < 0) return line;
  const header = line.slice(0, colour);
  return header.includes(": ") || /^<\d+>1 /.test(header) ? line : line.replace(COLOUR, "");
}

/** Returns where what follows it starts, or 0 if there is none. */
function readPriority(text: string, event: Event): number {
  const start = afterSpaces(text, 0);
  if (text[start] !== "<") return 0;
  let priority = 0;
  let at = start + 1;
  for (
    let digit = text.charCodeAt(at) - 0x30;
    at < start + 4 && digit >= 0 && digit <= 9;
    digit = text.charCodeAt(++at) - 0x30
  )
    priority = priority * 10 + digit;
  if (at === start + 1 || text[at] !== ">" || priority > 191) return 0;
  setPriority(event, priority >> 3, priority & 7);
  return afterSpaces(text, at + 1);
}

function afterSpaces(text: string, from: number): number {
  let at = from;
  while (text[at] === " ") at++;
  return at;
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

/** Reads the program and the message. Returns whether there is a program. */
function readTag(form: RegExp, text: string, at: number, event: Event): boolean {
  const tag = matchAt(form, text, at);
  if (tag) setTag(event, tag[1] ?? tag[3] ?? tag[5], tag[2] ?? tag[4]);
  event.message = text.slice(tag ? form.lastIndex : at);
  return tag !== null;
}

/** Returns where it ends. A device with no clock writes a dash. */
function readTimestamp(form: RegExp, text: string, at: number, event: Event, setting: Setting): number | undefined {
  const match = matchAt(form, text, at);
  if (!match) return at > 0 && matchAt(NO_TIMESTAMP, text, at) ? NO_TIMESTAMP.lastIndex : undefined;
  const [, time = "", exact] = match;
  if (exact === undefined) setTime(event, time, setting);
  else event.time = fromUnixTime(exact.padStart(exact.length + 9 - exact.search(/\.|$/), "0")) ?? event.time;
  return form.lastIndex;
}

function readAfterTimestamp(text: string, start: number, event: Event, isLocal: boolean): void {
  let at = start;
  const take = (part: RegExp): string | undefined => {
    const match = matchAt(part, text, at);
    if (match) at = part.lastIndex;
    return match?.[1] ?? match?.[2];
  };
  let host = take(HOST);
  if (isLocal && host !== undefined && !isThisDevice(host)) [host, at] = [undefined, start];
  const afterHost = host === undefined ? undefined : at;
  const [facility, severity = ""] = take(PRIORITY_BY_NAME)?.split(".") ?? [];
  if (facility !== undefined)
    setPriority(
      event,
      FACILITIES.indexOf(facility),
      SYSLOG_SEVERITIES.findIndex(({ name }) => name.startsWith(severity)),
    );
  const device = take(DEVICE);
  if (device !== undefined) event.fields.set("syslog.device", device);
  // Cisco ends its header with a colon, and names no program.
  if (text.startsWith(": ", at)) at += 2;
  if (text.startsWith(": %", at - 2)) event.message = text.slice(at);
  else if (!readTag(isLocal ? LOCAL_TAG : TAG, text, at, event) && at === afterHost && beginsProse(text, start))
    [host, event.message] = [undefined, text.slice(start)];
  if (host !== undefined) event.host = host;
}

/** A few programs do name the host on a local socket, as `logger --rfc3164` does. */
const isThisDevice = (name: string): boolean => name.split(".")[0] === hostname().split(".")[0];

function readRfc5424(text: string, at: number, event: Event, setting: Setting): boolean {
  const match = matchAt(RFC_5424, text, at);
  if (!match) return false;
  const [, time, host, program, procid, msgid] = match.map((field) => (field === "-" ? undefined : field));
  if (time !== undefined) setTime(event, time, setting);
  else if (at === 0) return false;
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
  // Most lines have neither a counter nor a mnemonic, and are spared the search.
  if (!(text.charAt(at) <= "9" || text.includes(": %"))) return false;
  const [header, counter, host, card, time, mnemonic] = matchAt(CISCO, text, at) ?? [];
  // Any one of these can be chance, as in `backup: 2025-03-04 10:15:30: done`.
  const isCisco = time === undefined ? counter : mnemonic || (counter && at > 0);
  if (header === undefined || !isCisco) return false;
  event.message = text.slice(at + header.length);
  if (time !== undefined) setTime(event, time, setting);
  if (host !== undefined) event.host = host;
  if (card !== undefined) event.fields.set("syslog.device", card);
  return true;
}
