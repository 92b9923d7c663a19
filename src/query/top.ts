import { type Glimpse, timeOf } from "../event/event.ts";
import type { Query } from "../event/query.ts";
import { severityNameOf } from "../event/severity.ts";
import { toText } from "../event/value-text.ts";
import { millisecondsOf } from "../system/clock.ts";
import { isPlausible } from "../system/clock-history.ts";
import { shortened } from "../system/text.ts";
import type { Archive } from "./archive.ts";
import { detached, HeavyHitters } from "./heavy-hitters.ts";
import { patternOf } from "./message-pattern.ts";
import type { ReadOptions } from "./progress.ts";
import { type Buckets, newBuckets, TimeAxis } from "./time-axis.ts";

/** With no more keys than this, every count is exact. */
const CAPACITY = 2048;
export const MAX_ROWS = CAPACITY / 2;
const MAX_NAME_LENGTH = 256;

const NAME_BY = {
  service: ({ service }: Glimpse) => service,
  host: ({ host }: Glimpse) => host,
  tag: ({ tag }: Glimpse) => tag,
  severity: severityNameOf,
};

export type Grouping = keyof typeof NAME_BY;
export const GROUPINGS = Object.keys(NAME_BY) as Grouping[];

export interface Amount {
  lines: number;
  /** As OTLP, before compression. */
  bytes: number;
}

export interface Group extends Amount {
  /** Empty for the lines that have no such name. */
  name: string;
  /** Lines in each bucket of time. */
  series: number[];
  /** If not, its counts are lower bounds, because there were too many names to count them all. */
  isExact: boolean;
}

export interface Repeated extends Amount {
  /** The message, with `#` for each number and id. */
  pattern: string;
  example: string;
  /** Undefined if there is none, or more than one. */
  service: string | undefined;
  isExact: boolean;
}

export interface Top extends Amount {
  by: Grouping;
  /** The times of the earliest and latest lines in the series, and where their buckets lie. Undefined without lines. */
  span: { fromMs: number; toMs: number; startMs: number; stepMs: number } | undefined;
  /** Lines that are counted but are in no series, since a clock that was never set dated them. */
  undated: number;
  /** The most bytes first. */
  groups: Group[];
  /** All that is in none of `groups`. */
  others: Amount;
  /** The most lines first. */
  messages: Repeated[];
}

/** Who wrote the lines that the query finds, and what they repeat: at most `rows` of each. */
export async function topOf(archive: Archive, query: Query, by: Grouping, rows = 10): Promise<Top> {
  const tally = new Tally(by);
  await archive.visit(query, (line) => tally.add(line, line.bytes));
  return tally.top(rows);
}

export type Share = Amount & { name: string };

export interface ShareOptions extends Pick<ReadOptions, "stop"> {
  onProgress?(fraction: number, soFar: () => Share[]): void;
}

/** The largest services, as `topOf` gives them, but several times sooner, since it looks at no time and no message. */
export async function servicesOf(
  archive: Archive,
  query: Query,
  rows: number,
  { stop, onProgress }: ShareOptions = {},
): Promise<Share[]> {
  const services = new HeavyHitters<Share>(CAPACITY, (name) => ({ name, lines: 0, bytes: 0 }));
  const largest = (): Share[] => services.heaviest(rows).map(({ value }) => value);
  await archive.visit(query, ({ service, bytes }) => addLine(services.add(shortName(service), bytes), bytes), {
    direction: "backward",
    stop,
    onProgress: (fraction) => onProgress?.(fraction, largest),
  });
  return largest();
}

const shortName = (name = ""): string => shortened(name, MAX_NAME_LENGTH);

function addLine(amount: Amount, bytes: number): void {
  amount.lines++;
  amount.bytes += bytes;
}

/** One line of 1970 would squeeze all others into one bucket, so lines of an unset clock are counted on their own axis. */
type Era = "dated" | "undated";

type GroupTally = Share & Partial<Record<Era, Buckets>>;

class Tally {
  readonly #by: Grouping;
  readonly #total: Amount = { lines: 0, bytes: 0 };
  #undated = 0;
  readonly #groups = new HeavyHitters<GroupTally>(CAPACITY, (name) => ({ name, lines: 0, bytes: 0 }));
  readonly #messages = new HeavyHitters<Omit<Repeated, "isExact">>(CAPACITY, (pattern) => {
    return { pattern, example: "", service: undefined, lines: 0, bytes: 0 };
  });
  readonly #axes = { dated: this.#newAxis("dated"), undated: this.#newAxis("undated") };

  constructor(by: Grouping) {
    this.#by = by;
  }

  add(event: Glimpse, bytes: number): void {
    const group = this.#groups.add(shortName(NAME_BY[this.#by](event)), bytes);
    const timeMs = millisecondsOf(timeOf(event));
    const era = isPlausible(timeMs) ? "dated" : "undated";
    group[era] ??= newBuckets();
    this.#axes[era].count(group[era], timeMs);
    if (era === "undated") this.#undated++;

    const text = toText(event.message);
    const message = this.#messages.add(patternOf(text), 1);
    const service = event.service && shortName(event.service);
    if (message.lines === 0) {
      message.example = detached(shortened(text, MAX_NAME_LENGTH));
      message.service = service && detached(service);
    } else if (message.service !== service) message.service = undefined;

    addLine(this.#total, bytes);
    addLine(group, bytes);
    addLine(message, bytes);
  }

  top(rows: number): Top {
    const era = this.#undated < this.#total.lines ? "dated" : "undated";
    const axis = this.#axes[era];
    const groups = this.#groups.heaviest(rows).map(({ value, isExact }) => {
      return { name: value.name, lines: value.lines, bytes: value.bytes, isExact, series: axis.seriesOf(value[era]) };
    });
    const rest = (key: keyof Amount): number => groups.reduce((left, group) => left - group[key], this.#total[key]);
    return {
      by: this.#by,
      ...this.#total,
      span: axis.span,
      undated: era === "dated" ? this.#undated : 0,
      groups,
      others: { lines: rest("lines"), bytes: rest("bytes") },
      messages: this.#messages
        .heaviest(rows)
        .filter(({ value }) => value.lines > 1)
        .map(({ value, isExact }) => ({ ...value, isExact })),
    };
  }

  #newAxis(era: Era): TimeAxis {
    return new TimeAxis(() => [...this.#groups.values()].map((group) => group[era]));
  }
}
