import type { Event } from "./event.ts";

/** Each name covers four of OTLP's severity numbers, from this one up. */
export const SEVERITY = { trace: 1, debug: 5, info: 9, warn: 13, error: 17, fatal: 21 } as const;

export type SeverityName = keyof typeof SEVERITY;

export const SEVERITY_NAMES = Object.keys(SEVERITY) as SeverityName[];

/** The sender's own word if it gave one, else the name of the number's range. */
export function severityTextOf({ severity, severityText }: Event): string | undefined {
  return severityText || SEVERITY_NAMES[Math.floor((severity - 1) / 4)]?.toUpperCase();
}
