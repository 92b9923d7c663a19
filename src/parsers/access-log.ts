// The combined format of Apache and nginx. The message stays the whole line.
import { guessTime } from "../event/time.ts";
import type { Parser } from "./parser.ts";

const QUOTED = String.raw`"([^"\\]*(?:\\.[^"\\]*)*)"`;

/** Without its last two fields it is the common format. */
const COMBINED = new RegExp(
  String.raw`([^ ]+) [^ ]+ ([^[]+) \[([^\]]+)\] ${QUOTED} (\d{3}) (\d{1,18}|-)(?: ${QUOTED} ${QUOTED})?(?= |$)`,
  "y",
);

function parserFrom(start: (text: string) => number): Parser {
  return (text, event, setting) => {
    const at = start(text);
    COMBINED.lastIndex = at;
    const match = COMBINED.exec(text);
    if (!match) return false;
    const [, ip = "", user = "", time = "", request = "", status = "", bytes = "-", referer, userAgent] = match;
    const { fields } = event;
    event.time = guessTime(time, setting) ?? event.time;
    if (at > 0) fields.set("vhost", text.slice(0, at - 1));
    fields.set("ip", ip).set("user", user).set("request", request).set("status", BigInt(status));
    if (bytes !== "-") fields.set("bytes_sent", BigInt(bytes));
    if (referer !== undefined) fields.set("referer", referer).set("user_agent", userAgent ?? "");
    return true;
  };
}

export const parseCombined: Parser = parserFrom(() => 0);
export const parseVhostCombined: Parser = parserFrom((text) => text.indexOf(" ") + 1);
