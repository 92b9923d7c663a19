// The answer that fills the timeline: which span to show, in what steps, and the lines in each.
import type { Query } from "../event/query.ts";
import { ageIn } from "../event/typed-time.ts";
import { count } from "../options/values.ts";
import type { Archive } from "../query/archive.ts";
import type { ReadOptions } from "../query/progress.ts";
import type { Volume as Counted } from "../query/volume.ts";
import { millisecondsOf, nanosecondsOf } from "../system/clock.ts";
import { EARLIEST_TRUE_MS } from "../system/clock-history.ts";
import type { Volume } from "./messages.ts";
import { parameter, queryOf } from "./parameters.ts";
import type { Reply } from "./reply.ts";

const MOST_BUCKETS = 500;
/** Without this, the lines of one second would be a single bar as wide as the page. */
const LEAST_BUCKETS = 20;
const DAY_MS = 86_400_000;

/** About this much of the work goes into finding the span, before the first bar can be drawn. */
const SPAN_SHARE = 0.3;

/** A bar is a round length of time where it can be: seconds, minutes or hours, and beyond these, whole days. */
const ROUND_STEPS_MS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200].map(
  (seconds) => seconds * 1000,
);

/** A clock that was never set shows 1970, or 2000. One such line would squeeze all the others into a single bar. */
const DATED_FROM = nanosecondsOf(EARLIEST_TRUE_MS);

export async function answerVolume(archive: Archive, given: URLSearchParams, reply: Reply<Volume>): Promise<void> {
  const { stop } = reply;
  const query = queryOf(given);
  const most = parameter(given, "buckets", count(1, MOST_BUCKETS)) ?? 100;
  const span = await spanToShow(archive, query, { stop, onProgress: (share) => reply.progress(share * SPAN_SHARE) });
  if (!span) return reply.send({ value: { start: 0, step: 1, counts: {} } });

  // "The last hour" ends now, even if the last line is older.
  const end = query.until || ageIn(given.get("since") ?? "") === undefined ? span.end : Math.max(span.end, Date.now());
  const least = Math.max(1, end - span.start) / most;
  const step = query.until ? least : (ROUND_STEPS_MS.find((ms) => ms >= least) ?? Math.ceil(least / DAY_MS) * DAY_MS);
  const earliest = Math.max(0, Math.min(span.start, end - (Math.min(most, LEAST_BUCKETS) - 1) * step));
  const start = query.since || query.until ? span.start : earliest - (earliest % step);
  const buckets = query.until ? most : Math.floor((end - start) / step) + 1;
  const since = query.since ?? String(nanosecondsOf(start));
  const until = query.until ?? String(BigInt(since) + nanosecondsOf(buckets * step) - 1n);

  const shown = ({ counts }: Counted): Volume => ({ start, step, counts, undatedUntil: span.undatedUntil });
  const onProgress = (share: number, soFar: Counted): void =>
    reply.progress(SPAN_SHARE + share * (1 - SPAN_SHARE), () => shown(soFar));
  await reply.send({ value: shown(await archive.volume({ ...query, since, until }, buckets, { stop, onProgress })) });
}

/** Only the time and the boot decide it, so that the axis holds still while a search is typed. */
async function spanToShow(
  archive: Archive,
  { since, until, boot }: Query,
  reading: ReadOptions,
): Promise<{ start: number; end: number; undatedUntil?: number } | undefined> {
  if (since && until) return BigInt(since) > BigInt(until) ? undefined : inMilliseconds({ since, until });
  const all = await archive.span({ since, until, boot }, reading);
  if (!all) return undefined;
  const hasUndated = !since && all.since < DATED_FROM && all.until >= DATED_FROM;
  const dated = hasUndated
    ? await archive.span({ since: String(DATED_FROM), until, boot }, { stop: reading.stop })
    : undefined;
  const span = inMilliseconds({ since: since ?? (dated ?? all).since, until: until ?? all.until });
  return { ...span, undatedUntil: dated && millisecondsOf(DATED_FROM) };
}

function inMilliseconds(span: Record<"since" | "until", bigint | string>): { start: number; end: number } {
  return { start: millisecondsOf(BigInt(span.since)), end: millisecondsOf(BigInt(span.until)) };
}
