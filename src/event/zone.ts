import { addon } from "../system/addon.ts";
import { meaningsOf } from "./zone-abbreviations.ts";

/** Seconds ahead of UTC, at a time given in Unix seconds. */
export type Zone = (seconds: number) => number;

export const UTC: Zone = () => 0;

/** Offsets change only on a quarter hour. */
const STEP_SECONDS = 900;

function remembered(offsetAt: Zone): Zone {
  const known = new Map<number, number>();
  return (seconds) => {
    const step = Math.floor(seconds / STEP_SECONDS);
    if (known.size > 64) known.clear();
    if (!known.has(step)) known.set(step, offsetAt(step * STEP_SECONDS));
    return known.get(step) as number;
  };
}

/** By the C library, which unlike JavaScript knows the POSIX rules that small systems keep in TZ. */
export const LOCAL: Zone = remembered((seconds) => addon().localOffset(seconds));

/** Of `Z`, `UTC`, `+01`, `+0100` or `+01:00`, in seconds. */
function offsetOf(text: string): number | undefined {
  if (/^(z|utc?|gmt)$/i.test(text)) return 0;
  const [, sign, hours, minutes = "0"] = /^(?:utc|gmt)?([+-])([01]?\d)(?::?([0-5]\d))?$/i.exec(text) ?? [];
  return sign ? Number(`${sign}1`) * (Number(hours) * 3600 + Number(minutes) * 60) : undefined;
}

/** Of an offset, or of an abbreviation that has one meaning, as a timestamp ends with them. */
export function statedOffset(text: string): number | undefined {
  const [meaning, another] = meaningsOf(text);
  return meaning && !another ? meaning[0] * 3600 : offsetOf(text);
}

/** The names of three letters that mean what they seem to. The runtime knows more, and takes BST for Bangladesh. */
const SHORT_NAMES = /^(?:[CEMW]ET|HST|PRC|RO[CK]|UCT)$/i;

/** `local`, an offset, or an IANA name. */
export function zoneNamed(name: string): Zone | undefined {
  const offset = offsetOf(name);
  if (offset !== undefined) return () => offset;
  if (name.toLowerCase() === "local") return LOCAL;
  if (/^[a-z]{3}$/i.test(name) && !SHORT_NAMES.test(name)) return undefined;
  try {
    const format = new Intl.DateTimeFormat("en", { timeZone: name, timeZoneName: "longOffset" });
    return remembered((seconds) => offsetOf(/GMT([+-]\d\d:\d\d)?/.exec(format.format(seconds * 1000))?.[0] ?? "") ?? 0);
  } catch {
    return undefined;
  }
}
