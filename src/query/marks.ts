import { basename } from "node:path";
import { bootName } from "../event/query.ts";
import type { Incident } from "../ledger/incidents.ts";
import { describeAmount } from "../ledger/loss.ts";
import type { Timestamp } from "../ledger/recency.ts";
import { describeReader } from "../readers/reader.ts";
import { isStandIn } from "../readers/stand-ins.ts";
import type { Damage } from "../store/format/block-reader.ts";
import type { Outline } from "../store/format/outline.ts";
import type { Spool } from "../store/spool/spool.ts";
import { savedLedgerOf } from "../store/state/ledger-file.ts";
import { findPositions } from "../store/state/position-file.ts";
import { millisecondsOf } from "../system/clock.ts";
import type { Moment } from "../system/clock-history.ts";
import { counted, formatDuration, formatSize } from "../system/text.ts";
import type { Archive } from "./archive.ts";
import type { Located } from "./block-walk.ts";
import { type BootSummary, BootSurvey } from "./boots.ts";
import type { ReadOptions } from "./progress.ts";

/** Something that happened to the device or its records, for a timeline. */
export interface Mark {
  kind: "boot" | "unclean-stop" | "clock-step" | "loss" | "gap" | "damage";
  /** Unix milliseconds, corrected as the lines are. A loss or a gap is marked where it was noticed. */
  timeMs: number;
  /** It can hold the names of files, so it must be shown as text. */
  text: string;
}

export interface MarkOptions extends Omit<ReadOptions, "direction"> {
  /** Reads only the headers of blocks. That is far quicker, and misses damage inside a block. */
  isQuick?: boolean;
}

/** Beyond this many, damaged stretches are only counted. */
const MAX_DAMAGE_MARKS = 200;
/** Two readings of the clock for one loss are no further apart than this. */
const SAME_MOMENT_MS = 1000;

/** Gives the corrected time, in Unix milliseconds. */
type Dating = (moment: Moment | Timestamp) => number;

/** The boots as `bootsIn` gives them, and the marks in order of time. */
export async function historyOf(
  archive: Archive,
  { isQuick, ...options }: MarkOptions = {},
): Promise<{ boots: BootSummary[]; marks: Mark[] }> {
  const survey = new BootSurvey(archive);
  const damage = new DamageSurvey();
  const add = (located: Located): void => {
    survey.add(located);
    damage.add(located, isQuick ? located.header : located.segment.blockAt(located.header.offset));
  };
  const takeOutline = (outline: Outline, spool: Spool): boolean => {
    damage.reach(outline.arrivals[0]);
    return survey.takeOutline(outline, spool);
  };
  await archive.visitHeaders(isQuick ? { add, takeOutline } : { add }, options);
  const boots = survey.boots();
  const starts = new Map(boots.map(({ id, fromMs }) => [id, fromMs]));
  const dated: Dating = ({ bootId, uptimeMs, wallMs }) =>
    (starts.get(bootName(BigInt(bootId))) ?? wallMs - uptimeMs) + uptimeMs;
  const marks = [
    ...boots.flatMap(marksOfBoot),
    ...archive.spools.flatMap((spool) => lossesIn(spool, dated)),
    ...damage.marks(dated),
  ];
  return { boots, marks: marks.sort((a, b) => a.timeMs - b.timeMs) };
}

function marksOfBoot({ id, fromMs, toMs, clock, steps, ending, kills, killedAtMs }: BootSummary): Mark[] {
  if (id === undefined) return [];
  const marks: Mark[] = [];
  const mark = (kind: Mark["kind"], timeMs: number, text: string): number => marks.push({ kind, timeMs, text });
  mark("boot", fromMs, `The device started${clock === "not-set" ? ", and its clock was not set" : ""}`);
  for (const { atMs, byMs } of steps)
    mark("clock-step", atMs, `The clock stepped ${byMs > 0 ? "forward" : "back"} by ${formatDuration(Math.abs(byMs))}`);
  if (killedAtMs !== undefined) {
    const often = kills > 1 ? ` (the last of ${kills} times in this boot)` : "";
    mark("unclean-stop", killedAtMs, `The last sign of life before ljd was killed and started again${often}`);
  }
  if (ending === "unclean") mark("unclean-stop", toMs, "The last sign of life; no clean stop followed");
  return marks;
}

function lossesIn(spool: Spool, dated: Dating): Mark[] {
  const { incidents, inputs } = savedLedgerOf(spool);
  const marks = incidents.map((incident): Mark => {
    const { reader, why, gap, forMs = 0 } = incident;
    const whose = reader ? ` for ${describeReader(reader)}` : "";
    const over = forMs > SAME_MOMENT_MS ? ` over ${formatDuration(forMs)}` : "";
    const text = `Lost ${describeAmount(incident)}${whose}${over}: ${why}`;
    return { kind: gap ? "gap" : "loss", timeMs: dated(incident), text };
  });
  // Without an incident, as in a spool of an older release, only the time of the latest is known.
  const markLatest = (kind: "loss" | "gap", at: Timestamp | undefined, where: string): void => {
    if (!at || incidents.some((incident) => covers(incident, at))) return;
    marks.push({ kind, timeMs: dated(at), text: `The latest ${kind} ${where}; its size is unknown` });
  };
  for (const [name, { lastLossAt, lastGapAt }] of inputs) {
    markLatest("loss", lastLossAt, `at input "${name}"`);
    markLatest("gap", lastGapAt, `at input "${name}"`);
  }
  for (const { name, saved } of readablePositionsOf(spool))
    if (!isStandIn({ name })) markLatest("loss", saved?.lastLossAt, `for ${describeReader(name)}`);
  return marks;
}

function covers({ bootId, uptimeMs, forMs = 0 }: Incident, at: Timestamp): boolean {
  const afterMs = at.uptimeMs - uptimeMs;
  return bootId === at.bootId && afterMs >= -SAME_MOMENT_MS && afterMs <= forMs + SAME_MOMENT_MS;
}

/** A failing card may not give every file, and the other marks are still worth having. */
function readablePositionsOf(spool: Spool): ReturnType<typeof findPositions> {
  try {
    return findPositions(spool);
  } catch {
    return [];
  }
}

/** Damage has no time of its own, so it takes that of the nearest header which can be read. */
class DamageSurvey {
  readonly #found: { text: string; near: Moment | number | undefined }[] = [];
  #unlisted = 0;
  #near: Moment | number | undefined;

  add({ segment, header }: Located, checked: Located["header"] | undefined): void {
    const ownTime = header.kind === "block" ? millisecondsOf(header.baseTime) : undefined;
    this.reach(header.extension?.runs.at(-1)?.arrival ?? ownTime);
    // A block that the daemon was writing at the first look is whole at the second.
    if (checked?.kind !== "damage" || segment.blockAt(header.offset)?.kind !== "damage") return;
    if (this.#found.length >= MAX_DAMAGE_MARKS) this.#unlisted++;
    else this.#found.push({ text: describeDamage(checked, basename(segment.path)), near: this.#near });
  }

  /** Notes the time of the place that the walk has got to, if that is known. */
  reach(near: Moment | number | undefined): void {
    if (this.#near === undefined) for (const earlier of this.#found) earlier.near = near;
    this.#near = near ?? this.#near;
  }

  /** If no header at all can be read, the time is 0. */
  marks(dated: Dating): Mark[] {
    const rest = { text: `Damage in ${counted(this.#unlisted, "more place")}, up to here`, near: this.#near };
    return [...this.#found, ...(this.#unlisted > 0 ? [rest] : [])].map(({ text, near = 0 }) => {
      return { kind: "damage", timeMs: typeof near === "number" ? near : dated(near), text };
    });
  }
}

function describeDamage({ offset, end, reason }: Damage, file: string): string {
  return `${formatSize(end - offset)} of ${file} cannot be read: ${reason}`;
}
