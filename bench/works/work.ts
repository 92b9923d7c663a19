import type { Line } from "../corpus.ts";

/** Where a contender takes its input, keeps it and sends it. */
export interface Site {
  directory: string;
  spool: string;
  listen: string;
  destination: string;
  /** For a contender that sends lines of text, not OTLP. */
  lineDestination: string;
  /** How many connections or files share the work, if not the usual number. */
  sources?: number;
}

export interface Work {
  name: string;
  /** What a contender must be set up to take. */
  input: string;
  records: number;
  /** Sends that many records, and gives the checksum of their bodies if they are to arrive unchanged. */
  send(site: Site, corpus: Line[], records: number): Promise<number | undefined>;
}
