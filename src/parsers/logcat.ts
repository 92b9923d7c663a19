// Android's logcat, in the threadtime, time and brief layouts. The logcat plugin passes the same cases.
import { severityNamed } from "../event/severity.ts";
import { guessTime } from "../event/time.ts";
import type { Parser } from "./parser.ts";

const STAMP = String.raw`(?<time>(?:\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?) +`;
const THREADTIME = new RegExp(
  String.raw`^${STAMP}(?<pid>\d{1,10}) +(?<thread>\d{1,10}) +(?<level>[VDIWEFA]) (?<tag>.*?):(?: |$)`,
  "s",
);
const BRIEF = new RegExp(String.raw`^(?:${STAMP})?(?<level>[VDIWEFA])/(?<tag>.*?)\( *(?<pid>\d{1,10})\): ?`, "s");

export const parseLogcat: Parser = (text, event, setting) => {
  const match = THREADTIME.exec(text) ?? BRIEF.exec(text);
  if (!match?.groups) return false;
  const { time, pid = "", thread, level = "", tag = "" } = match.groups;
  if (time) event.time = guessTime(time, setting) ?? event.time;
  event.severity = severityNamed(level) as number;
  event.service = tag.trimEnd() || event.service;
  event.fields.set("process.pid", BigInt(pid));
  if (thread) event.fields.set("thread.id", BigInt(thread));
  event.message = text.slice(match[0].length);
  return true;
};
