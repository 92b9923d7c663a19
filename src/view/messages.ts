// What the page and its server say to each other. Both compile this file, so it imports nothing.

/** As the page's address has them. One that is absent sets no condition. */
export interface Filters {
  /** Text to find in any letter case or, with `regex`, a regular expression. */
  q?: string;
  regex?: string;
  service?: string;
  /** The least severity, by name. */
  severity?: string;
  boot?: string;
  /** Anything that `ljd cat --since` takes. */
  since?: string;
  until?: string;
}

export type Level = "trace" | "debug" | "info" | "warn" | "error" | "fatal";

export interface ShownLine {
  /** Where it is stored. Only the server can read this. */
  place: string;
  /** RFC 3339 in UTC, or empty if it has none. */
  time: string;
  level: Level;
  /** Or else its tag. */
  service: string;
  message: string;
  fields: [name: string, value: string][];
  /** Its host, tag, boot and so on. */
  origin: (readonly [name: string, value: string])[];
  /** As `ljd cat --json` prints it. */
  json: string;
}

export interface LinesFound {
  lines: ShownLine[];
  /** Set in the last part: whether it stopped at the limit, rather than at the end of the spool. */
  hasMore?: boolean;
}

/** Times are Unix milliseconds from here on. */
export interface Volume {
  start: number;
  step: number;
  counts: Partial<Record<Level, number[]>>;
  /** Set if lines up to this time are left out, because a clock that was never set has dated them. */
  undatedUntil?: number;
}

export interface ShownBoot {
  id: string;
  /** 0 for the latest, -1 for the one before. */
  number: number;
  fromMs: number;
}

export interface ShownMark {
  kind: "boot" | "unclean-stop" | "clock-step" | "loss" | "gap" | "damage";
  timeMs: number;
  text: string;
}

export interface History {
  boots: ShownBoot[];
  marks: ShownMark[];
}

export interface ServiceShare {
  /** Empty for the lines that name no service. */
  name: string;
  lines: number;
  bytes: number;
}

export interface ShownPart {
  title: string;
  health: "good" | "bad" | "idle";
  details: string[];
  quotas: { name: string; share: number }[];
}

/** In the words of `ljd status`. */
export interface Delivery {
  path: string;
  summary: string;
  health: ShownPart["health"];
  store: string[];
  parts: ShownPart[];
}

/** The questions that the page can ask, and the value of each one's answer. */
export interface Answers {
  lines: LinesFound;
  volume: Volume;
  history: History;
  services: ServiceShare[];
  delivery: Delivery;
}

/** An answer is JSON Lines of these, so that the page can show a slow one as it grows. */
export interface Part<Value> {
  value?: Value;
  /** From 0 to 1. */
  progress?: number;
  error?: string;
}
