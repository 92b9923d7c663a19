import { UserRegex } from "../options/user-regex.ts";
import type { Condition } from "./condition.ts";
import { type Event, type Glimpse, timeOf } from "./event.ts";
import { identifiersOf } from "./identifiers.ts";
import { effectiveSeverity } from "./severity.ts";
import { toText } from "./value-text.ts";

/** What a person asks of the stored log records. All that is given must hold. It is plain JSON, so it can be saved. */
export interface Query {
  /** Unix nanoseconds, in decimal. Both ends are included. */
  since?: string;
  until?: string;
  /** The least severity number. */
  severity?: number;
  service?: string;
  host?: string;
  tag?: string;
  /** The boot in which they arrived, as `bootName` writes it. */
  boot?: string;
  /** A regular expression for the message, a field's value, or a field as `name=value`. It may also be a trace's or span's id. */
  grep?: string;
}

/** Gives a test of whether any time from `from` to `to` is one that the query asks for. */
export function spanTestOf(query: Query): (from: bigint, to?: bigint) => boolean {
  const [since, until] = [query.since, query.until].map((time) => (time === undefined ? undefined : BigInt(time)));
  return (from, to = from) => (since === undefined || to >= since) && (until === undefined || from <= until);
}

/** A boot's id as people see it: the first 16 digits of the kernel's. */
export function bootName(bootId: bigint): string {
  return bootId.toString(16).padStart(16, "0");
}

export const isTraceOrSpanId = (text: string): boolean => /^([\da-f]{16}){1,2}$/i.test(text);

/** All of the query but `boot`, which an event does not know, and `grep`. It looks only at the keys that the query names. */
export function glimpseTestOf(query: Query): (glimpse: Glimpse) => boolean {
  const { since, until, severity, service, host, tag } = query;
  const isInSpan = spanTestOf(query);
  return (glimpse) =>
    (service === undefined || glimpse.service === service) &&
    (host === undefined || glimpse.host === host) &&
    (tag === undefined || glimpse.tag === tag) &&
    (severity === undefined || effectiveSeverity(glimpse) >= severity) &&
    ((since ?? until) === undefined || isInSpan(timeOf(glimpse)));
}

/** All of the query but `boot`. */
export function conditionOfQuery(query: Query): Condition {
  const { grep } = query;
  const fits = glimpseTestOf(query);
  const pattern = grep === undefined ? undefined : new UserRegex(grep);
  const mayMatch = (text: string): boolean => {
    try {
      return pattern?.test(text) ?? true;
    } catch {
      // The expression ran out of time. A line too many is better than a missing one.
      return true;
    }
  };
  const id = grep !== undefined && isTraceOrSpanId(grep) ? grep.toLowerCase() : undefined;
  const hasMatch = (event: Event): boolean => {
    if (!(event.message instanceof Uint8Array) && mayMatch(toText(event.message))) return true;
    for (const [key, value] of event.fields) {
      const text = value instanceof Uint8Array ? "" : toText(value);
      if ((text !== "" && mayMatch(text)) || mayMatch(`${key}=${text}`)) return true;
    }
    return id !== undefined && [...identifiersOf(event).values()].includes(id);
  };
  return (event) => fits(event) && (grep === undefined || hasMatch(event));
}
