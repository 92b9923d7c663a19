import { type Glimpse, timeOf } from "../event/event.ts";
import { SEVERITY, SEVERITY_NAMES, type SeverityName, severityNameOf } from "../event/severity.ts";
import type { Survey } from "../otlp/survey.ts";

/** Unix nanoseconds. Both ends are included. */
export interface Span {
  since: bigint;
  until: bigint;
}

/** How many lines fall in each of a span's equal parts, which are called buckets. */
export class Volume {
  readonly span: Span;
  /** A count for each bucket, oldest first. A line without a severity counts as `info`. */
  readonly counts: Record<SeverityName, number[]>;
  readonly #buckets: bigint;

  constructor(span: Span, buckets: number) {
    this.span = span;
    this.#buckets = BigInt(buckets);
    const rows = SEVERITY_NAMES.map((name) => [name, Array<number>(buckets).fill(0)]);
    this.counts = Object.fromEntries(rows);
  }

  /** Adds the surveyed lines of severity `least` and up, and returns true, unless that takes a look at each line. */
  addSurvey({ earliest, latest, lines, worded }: Survey, least: number = SEVERITY.trace): boolean {
    const bucket = this.#bucketOf(earliest);
    const severities: number[] = Object.values(SEVERITY);
    if (bucket === undefined || bucket !== this.#bucketOf(latest) || worded > 0 || !severities.includes(least))
      return false;
    for (const [range, name] of SEVERITY_NAMES.entries())
      if (SEVERITY[name] >= least) (this.counts[name][bucket] as number) += lines[range] ?? 0;
    return true;
  }

  /** The line must be within the span. */
  addLine(line: Glimpse): void {
    (this.counts[severityNameOf(line)][this.#bucketOf(timeOf(line)) as number] as number)++;
  }

  /** Undefined for a time outside the span. */
  #bucketOf(time: bigint): number | undefined {
    const { since, until } = this.span;
    return time < since || time > until ? undefined : Number(((time - since) * this.#buckets) / (until - since + 1n));
  }
}
