import { toRfc3339 } from "../event/time.ts";
import { choice, count } from "../options/values.ts";
import { type Amount, GROUPINGS, MAX_ROWS, type Top, topOf } from "../query/top.ts";
import { nanosecondsOf } from "../system/clock.ts";
import { shedStartUpMemory } from "../system/runtime-tuning.ts";
import { counted, formatSize, grouped } from "../system/text.ts";
import type { Command } from "./command.ts";
import { print } from "./output.ts";
import { QUERY_FLAGS, searchFrom } from "./query-arguments.ts";
import { SPOOL_FLAGS } from "./spool-arguments.ts";
import { type Column, sparkline, table, terminalWidth, timeText, wrapped } from "./table.ts";

const BARS = { least: 8, most: 32 };
/** About what the other columns need. */
const BESIDE_BARS = 44;

export const top: Command = {
  name: "top",
  about: "show who fills the spool, and the most repeated messages",
  operands: "[PATH]",
  flags: {
    by: { value: "KEY", about: `group by ${GROUPINGS.join(", ")} (default: service)` },
    rows: { short: "n", value: "COUNT", about: "the most rows in each table (default: 10)" },
    json: { about: "print it as JSON" },
    ...QUERY_FLAGS,
    ...SPOOL_FLAGS,
  },
  async run(args) {
    const by = args.get("by", choice(GROUPINGS)) ?? "service";
    const rows = args.get("rows", count(1, MAX_ROWS));
    const { archive, query } = await searchFrom(args);
    // Counting ever new messages makes much garbage, and this has it collected sooner.
    shedStartUpMemory();
    const found = await topOf(archive, query, by, rows);
    await print(args.has("json") ? [asJson(found)] : asText(found, terminalWidth()));
  },
};

function asJson({ span, ...found }: Top): string {
  const [from, to, start] = [span?.fromMs, span?.toMs, span?.startMs].map((ms) =>
    ms === undefined ? undefined : toRfc3339(nanosecondsOf(ms)),
  );
  return JSON.stringify(
    { from, to, series: span && { start, stepMs: span.stepMs }, ...found },
    (_, value) => value ?? null,
  );
}

function asText({ by, span, groups, others, messages, undated, ...total }: Top, width: number): string[] {
  if (!span) return ["No lines."];
  const bars = Math.max(BARS.least, Math.min(BARS.most, width - BESIDE_BARS));
  const rest = { name: "(others)", ...others, series: [], isExact: true };
  const rows = others.lines > 0 ? [...groups, rest] : groups;
  const share = ({ bytes }: Amount): string => `${Math.round((100 * bytes) / Math.max(1, total.bytes))}%`;
  const whoFills: Column[] = [
    { title: by.toUpperCase(), cells: rows.map(({ name }) => name || "(none)"), leastWidth: 10 },
    countColumn("LINES", rows, ({ lines }) => grouped(lines)),
    countColumn("BYTES", rows, ({ bytes }) => formatSize(bytes)),
    { title: "SHARE", cells: rows.map(share), isNumber: true, isOptional: true },
    { title: "TREND", cells: rows.map(({ series }) => sparkline(series, bars)), isOptional: true },
  ];
  if (width < BESIDE_BARS + BARS.least) whoFills.splice(3, 1);
  const repeats: Column[] = [
    countColumn("TIMES", messages, ({ lines }) => grouped(lines)),
    { title: "SERVICE", cells: messages.map(({ service }) => service ?? "-"), leastWidth: 12, isOptional: true },
    { title: "MOST REPEATED", cells: messages.map(({ pattern }) => pattern || "(empty)"), leastWidth: 24 },
  ];
  const period = `from ${timeText(span.fromMs)} to ${timeText(span.toMs)} UTC`;
  const notes = [
    undated > 0 && `The trend leaves out ${counted(undated, "line")} from a clock that was not set.`,
    [...groups, ...messages].some(({ isExact }) => !isExact) && "A count with + is at least that much.",
  ].filter((note) => note !== false);
  return [
    wrapped(`${counted(total.lines, "line")}, ${formatSize(total.bytes)}, ${period}`, width),
    table(whoFills, width),
    messages.length > 0 ? table(repeats, width) : [],
    notes.flatMap((note) => wrapped(note, width)),
  ]
    .flatMap((part) => (part.length > 0 ? ["", ...part] : []))
    .slice(1);
}

function countColumn(title: string, rows: (Amount & { isExact: boolean })[], textOf: (row: Amount) => string): Column {
  return { title, cells: rows.map((row) => textOf(row) + (row.isExact ? "" : "+")), isNumber: true };
}
