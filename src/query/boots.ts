import { bootName, type Query, spanTestOf } from "../event/query.ts";
import type { Outline } from "../store/format/outline.ts";
import { type Sequence, signalOf } from "../store/record.ts";
import { isLockHeld } from "../store/spool/lock.ts";
import { unpack } from "../store/spool/segment.ts";
import type { Spool } from "../store/spool/spool.ts";
import { savedLedgerOf } from "../store/state/ledger-file.ts";
import { millisecondsOf, nanosecondsOf, systemClock } from "../system/clock.ts";
import { type Boot, isPlausible, type Moment } from "../system/clock-history.ts";
import { noteGarbage } from "../system/garbage.ts";
import type { Archive, HeaderVisitor } from "./archive.ts";
import type { Located } from "./block-walk.ts";
import type { ReadOptions } from "./progress.ts";

/** One boot of the device. Times are Unix milliseconds, by the clock as it was last set in that boot. */
export interface BootSummary {
  /** As `bootName` writes it. Undefined for all the records that another program stored, whose boots are not known. */
  id: string | undefined;
  /** What `--boot` calls it: 0 for the latest, -1 for the one before. Undefined if none of its records is left. */
  number: number | undefined;
  /** From when the device started, up to the last sign of life. */
  fromMs: number;
  toMs: number;
  /** The log records that the spool still holds. */
  lines: number;
  /** A `plausible` clock showed a possible date all along, but nothing vouched for it. */
  clock: "set" | "plausible" | "not-set" | "unknown";
  /** Oldest first. */
  steps: { atMs: number; byMs: number }[];
  /** How the daemon last stopped. A copy of a spool that was in use also shows `unclean`. */
  ending: "clean" | "unclean" | "running" | "unknown";
  /** How often the daemon was killed and then started again, and its last sign of life before the latest of those. */
  kills: number;
  killedAtMs: number | undefined;
}

/** Oldest first. It reads only the headers of blocks, so `lines` includes those of a block whose body is damaged. */
export async function bootsIn(archive: Archive, options: Omit<ReadOptions, "direction"> = {}): Promise<BootSummary[]> {
  const survey = new BootSurvey(archive);
  await archive.visitHeaders(survey, options);
  return survey.boots();
}

/** The boots that have lines which the query finds, with the number of those. A boot's span is enough to match a time. */
export async function bootsMatching(archive: Archive, query: Query): Promise<BootSummary[]> {
  const boots = await bootsIn(archive);
  const { since, until, boot, ...ofContent } = query;
  const asksOfContent = Object.values(ofContent).some((value) => value !== undefined);
  const named = boots.filter(({ id }) => boot === undefined || id === boot);
  if (!asksOfContent && since === undefined && until === undefined) return named;

  const counts = new Map<bigint | undefined, number>();
  await archive.visit(query, (_line, bootId) => counts.set(bootId, (counts.get(bootId) ?? 0) + 1));
  const isInSpan = spanTestOf(query);
  return named
    .map((each) => ({ ...each, lines: counts.get(each.id === undefined ? undefined : BigInt(`0x${each.id}`)) ?? 0 }))
    .filter(
      (each) => each.lines > 0 || (!asksOfContent && isInSpan(nanosecondsOf(each.fromMs), nanosecondsOf(each.toMs))),
    );
}

/** What is known of a boot: from its records, from the ledger, or from both. */
interface Evidence {
  id: bigint;
  lines: number;
  latest?: Moment;
  noted?: Boot;
  isRunning?: boolean;
}

const sum = (counts: number[]): number => counts.reduce((total, count) => total + count, 0);

/** Puts the boots together from the ledgers, and from the headers that it is given in order. */
export class BootSurvey implements HeaderVisitor {
  readonly #archive: Archive;
  /** In the order of their last records. */
  readonly #stored = new Map<bigint, Evidence>();
  readonly #reached = new Map<Spool, Sequence>();
  #foreign: Pick<BootSummary, "fromMs" | "toMs" | "lines"> | undefined;

  constructor(archive: Archive) {
    this.#archive = archive;
  }

  add(located: Located): void {
    const { spool, header } = located;
    if (header.kind === "damage") spool.reportDamage(located.segment, header);
    // Segments may overlap.
    if (header.kind !== "block" || header.baseSeq <= (this.#reached.get(spool) ?? -1n)) return;
    this.#reached.set(spool, header.baseSeq + BigInt(header.recordCount - 1));
    const { runs = [], items = [] } = header.extension ?? {};
    if (!header.extension || runs.some(({ arrival }) => !arrival)) this.#addForeign(located);
    let index = 0;
    for (const { records, signal, arrival } of runs) {
      const counts = items.slice(index, index + records);
      index += records;
      if (arrival) this.#addArrival(arrival, signal === "logs" ? sum(counts) : 0);
    }
  }

  takeOutline({ first, last, arrivals: [arrival], survey }: Outline, spool: Spool): boolean {
    if (!arrival || !survey || first <= (this.#reached.get(spool) ?? -1n)) return false;
    this.#reached.set(spool, last);
    this.#addArrival(arrival, sum(survey.lines) + survey.worded);
    return true;
  }

  boots(): BootSummary[] {
    const all = [...this.#stored.values()].map((boot) => ({ ...boot }));
    for (const spool of this.#archive.spools) addNotedBoots(all, spool);
    let number = 1 - this.#stored.size;
    const boots = all.map((boot) => summaryOf(boot, boot.latest && number++));
    if (!this.#foreign) return boots;
    const nothingKnown = { id: undefined, number: undefined, steps: [], kills: 0, killedAtMs: undefined };
    return [{ ...this.#foreign, ...nothingKnown, clock: "unknown", ending: "unknown" }, ...boots];
  }

  #addArrival(arrival: Moment, lines: number): void {
    const boot = this.#stored.get(arrival.bootId) ?? { id: arrival.bootId, lines: 0 };
    boot.lines += lines;
    if (arrival.uptimeMs >= (boot.latest?.uptimeMs ?? 0)) boot.latest = arrival;
    this.#stored.delete(boot.id);
    this.#stored.set(boot.id, boot);
  }

  #addForeign({ segment, header }: Located): void {
    const block = segment.blockAt(header.offset);
    const found = block && unpack(block);
    if (found?.kind !== "records") return;
    for (const { arrival, time, type, items, payload, flaw } of found.records) {
      noteGarbage(payload.length);
      if (arrival) continue;
      const timeMs = millisecondsOf(time);
      const { fromMs, toMs, lines } = this.#foreign ?? { fromMs: timeMs, toMs: timeMs, lines: 0 };
      const more = signalOf(type) === "logs" && flaw === undefined ? items : 0;
      this.#foreign = { fromMs: Math.min(fromMs, timeMs), toMs: Math.max(toMs, timeMs), lines: lines + more };
    }
  }
}

/** Clocks cannot be trusted to order the boots, so one without records goes just before its successor in the ledger. */
function addNotedBoots(all: Evidence[], spool: Spool): void {
  let place = all.length;
  for (const [age, noted] of savedLedgerOf(spool).boots.entries()) {
    const id = BigInt(noted.id);
    const boot = all.find((each) => each.id === id) ?? { id, lines: 0 };
    if (all.includes(boot)) place = all.indexOf(boot);
    else all.splice(place, 0, boot);
    boot.noted = noted;
    const mayBeRunning = noted.daemon ? noted.daemon.isRunning : id === systemClock().bootId;
    if (age === 0 && mayBeRunning && isLockHeld(spool.files, spool)) boot.isRunning = true;
  }
}

function summaryOf(boot: Evidence, number: number | undefined): BootSummary {
  const { id, lines, latest, noted } = boot;
  const { earlier = [], daemon, offsetMs: notedMs = 0 } = noted ?? {};
  const fromMs = Math.round(earlier.length > 0 || !latest ? notedMs : latest.wallMs - latest.uptimeMs);
  const at = (uptimeMs: number): number => fromMs + Math.round(uptimeMs);
  const toMs = at(Math.max(latest?.uptimeMs ?? 0, daemon?.seenMs ?? 0, earlier[0]?.untilMs ?? 0));
  const steps = earlier.map(({ offsetMs, untilMs }, age) => {
    return { atMs: at(untilMs), byMs: Math.round((earlier[age - 1]?.offsetMs ?? notedMs) - offsetMs) };
  });
  return {
    id: bootName(id),
    number,
    fromMs,
    toMs,
    lines,
    clock: clockOf(noted, toMs),
    steps: steps.reverse(),
    ending: endingOf(boot),
    kills: daemon?.kills ?? 0,
    killedAtMs: daemon?.killedMs === undefined ? undefined : at(daemon.killedMs),
  };
}

function clockOf(noted: Boot | undefined, lastShownMs: number): BootSummary["clock"] {
  const { daemon, earlier = [] } = noted ?? {};
  if (!isPlausible(lastShownMs) || daemon?.isClockSet === false) return "not-set";
  if (daemon?.isClockSet || earlier.length > 0) return "set";
  return daemon ? "plausible" : "unknown";
}

function endingOf({ noted, latest, isRunning }: Evidence): BootSummary["ending"] {
  if (isRunning) return "running";
  if (!noted?.daemon) return "unknown";
  if (noted.daemon.isRunning) return "unclean";
  // Records that came after a clean stop were stored by a daemon that kept no note, or could not save it.
  return Math.floor(latest?.uptimeMs ?? 0) > noted.daemon.seenMs + 1 ? "unknown" : "clean";
}
