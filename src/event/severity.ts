import type { Event, Glimpse } from "./event.ts";

/** Each name covers four of OTLP's severity numbers, from this one up. */
export const SEVERITY = { trace: 1, debug: 5, info: 9, warn: 13, error: 17, fatal: 21 } as const;

export type SeverityName = keyof typeof SEVERITY;

export const SEVERITY_NAMES = Object.keys(SEVERITY) as SeverityName[];

/** The sender's own word if it gave one, else the name of the number's range. */
export function severityTextOf({ severity, severityText }: Event): string | undefined {
  return severityText || SEVERITY_NAMES[Math.floor((severity - 1) / 4)]?.toUpperCase();
}

/** Syslog's, by its number. */
export const SYSLOG_SEVERITIES = [
  { name: "emerg", number: 21 },
  { name: "alert", number: 19 },
  { name: "crit", number: 18 },
  { name: "err", number: 17 },
  { name: "warning", number: 13 },
  { name: "notice", number: 10 },
  { name: "info", number: 9 },
  { name: "debug", number: 5 },
] as const;

/** The nearest of syslog's. An unknown one is informational. */
export function syslogSeverityOf({ severity }: Event): number {
  return SYSLOG_SEVERITIES.findIndex(({ number }) => number <= Math.max(severity || SEVERITY.info, SEVERITY.debug));
}

const NUMBER_BY_WORD = new Map<string, number>([
  ...Object.entries(SEVERITY),
  ...SYSLOG_SEVERITIES.map(({ name, number }) => [name, number] as const),
  ...Object.entries({
    emergency: 21,
    panic: 21,
    dpanic: 18,
    critical: 18,
    severe: 17,
    informational: 9,
    information: 9,
    fine: 5,
    finer: 1,
    finest: 1,
    verbose: 1,
    silly: 1,
  }),
  ...Object.entries({ vrb: 1, trce: 1, dbg: 5, dbug: 5, inf: 9, wrn: 13, eror: 17, ftl: 21 }),
  ...Object.entries({ v: 1, t: 1, d: 5, i: 9, w: 13, e: 17, f: 21, a: 21 }),
]);

/** The severity number for any of the usual words or initials, in any letter case. */
export function severityNamed(word: string): number | undefined {
  const name = word.trim().toLowerCase();
  // Go's slog writes a level between two others as `INFO+2`.
  return NUMBER_BY_WORD.get(name) ?? NUMBER_BY_WORD.get(/^([a-z]{4,5})[+-]\d$/.exec(name)?.[1] ?? "");
}

/** The number to compare with a threshold. Without one, the sender's word decides, and without that it is info. */
export function effectiveSeverity(event: Glimpse): number {
  const { severity } = event;
  if (severity > 0) return severity;
  const word = event.severityText;
  return (word && severityNamed(word)) || SEVERITY.info;
}

/** The name of the range that `effectiveSeverity` is in. */
export function severityNameOf(event: Glimpse): SeverityName {
  return SEVERITY_NAMES[Math.floor((effectiveSeverity(event) - 1) / 4)] ?? "fatal";
}

/** Returns whether the word is known. If not, the event is unchanged. */
export function setSeverity(event: Event, word: string): boolean {
  const number = severityNamed(word);
  if (number === undefined) return false;
  event.severity = number;
  event.severityText = word.trim();
  return true;
}
