// The timestamps of syslog's dialects, as pieces of regular expressions with no groups.
import { MONTHS, type Setting } from "../event/civil-time.ts";
import type { Event } from "../event/event.ts";
import { guessTime } from "../event/time.ts";
import { statedOffset } from "../event/zone.ts";
import { ZONE_ABBREVIATIONS } from "../event/zone-abbreviations.ts";

/** A host may well have one of these names, so each is a zone only before a colon or another word that could be the host. */
const WORDS = ["ART", "CAT", "EAT", "ICT", "MET", "WEST", "WET"];
const YEAR = String.raw`(?:19[7-9]\d|2[01]\d\d)`;

/**
 * Nearly every abbreviation ends in T, for "time". One that is not known is a zone only if a year follows it, or a whole
 * header does: a host, and then a program or Cisco's percent sign.
 */
const UNKNOWN = String.raw`(?!(?:HOST|TEST|IOT|NAT|NET|EAST|LEFT|PORT|BOOT|ROOT|INIT|UNIT|MQTT|UART|POST) )(?:[A-Z]{2,3}[SD]?T|ChST|MSD)(?= ${YEAR} | \w[\w.-]* (?:%|[\w./-]+(?:\[\d+\])?: ))`;

const ABBREVIATION = [
  "UTC|GMT",
  ...ZONE_ABBREVIATIONS.filter((each) => !WORDS.includes(each)),
  `(?:${WORDS.join("|")})(?=:| [^ :[]+ )`,
].join("|");

const MONTH = MONTHS.map((name) => name.slice(0, 3))
  .flatMap((name) => [name, name.toUpperCase(), name.toLowerCase()])
  .join("|");
const CLOCK = String.raw`\d\d?:\d\d:\d\d(?:[.,]\d+|\.)?(?: [AP]M)?`;
const OFFSET = String.raw` ?(?:UTC|GMT)?[+-]\d\d:?\d\d| ?(?:UTC|GMT)[+-]\d\d?| ?[+-](?:0\d|1[0-4])`;

/** In RFC 5424 the word after it is the host, whatever it looks like. */
export const RFC_3339_TIME = String.raw`\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:[Zz]|[+-]\d\d(?::?\d\d)?)?`;

function timeWith(abbreviation: string): string {
  const zone = `(?:[Zz]|${OFFSET})?(?: (?:${abbreviation}))?`;
  const iso = String.raw`\d{4}[-/]\d\d[-/]\d\d[Tt ]${CLOCK}${zone}`;
  const bsd = String.raw`(?:[MTWFS][a-z]{2} )?(?:${YEAR} )?(?:${MONTH})  ?\d\d? (?:\d{4} )?${CLOCK}(?: ${YEAR})?${zone}(?: ${YEAR})?`;
  // Cisco puts a mark before the time of a clock that is not synchronised.
  return `[*.]?(?:${bsd}|${iso})`;
}

export const TIME = timeWith(`${ABBREVIATION}|${UNKNOWN}`);

/** A local line has no host, so in `GATT Server Daemon: up` all three words are the program's name. */
export const LOCAL_TIME = timeWith(ABBREVIATION);

const ZONE_NAME = / (?![AP]M\b)([A-Za-z]+)(?: \d{4})?$/;

/** A zone that is ambiguous or unknown is kept as a field, and so is the whole time if that leaves it unread. */
export function setTime(event: Event, written: string, setting: Setting): void {
  const time = guessTime(written[0] === "*" || written[0] === "." ? written.slice(1) : written, setting);
  event.time = time ?? event.time;
  const zone = ZONE_NAME.exec(written)?.[1];
  if (zone === undefined || statedOffset(zone) !== undefined) return;
  event.fields.set("syslog.timezone", zone);
  if (time === undefined) event.fields.set("syslog.timestamp", written);
}
