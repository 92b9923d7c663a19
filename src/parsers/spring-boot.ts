import { setSeverity } from "../event/severity.ts";
import { guessTime } from "../event/time.ts";
import type { Parser } from "./parser.ts";

const TIME = String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?`;

/** From version 3.2, the application's name comes before the thread's. */
const LINE = new RegExp(
  String.raw`^(${TIME})\s+([A-Z]+)\s+(\d{1,10})\s+---\s+(?:\[([^\]]*)\]\s+)?\[([^\]]*)\]\s+(\S+)\s+: ?`,
);

export const parseSpringBoot: Parser = (text, event, setting) => {
  const match = LINE.exec(text);
  if (!match) return false;
  const [header, time = "", level = "", pid = "", application, thread = "", logger = ""] = match;
  event.time = guessTime(time, setting) ?? event.time;
  if (!setSeverity(event, level)) event.severityText = level;
  event.service = application?.trim() || event.service;
  event.fields.set("pid", BigInt(pid)).set("thread", thread.trim()).set("logger", logger);
  event.message = text.slice(header.length);
  return true;
};
