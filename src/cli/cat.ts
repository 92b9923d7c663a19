import type { Query } from "../event/query.ts";
import { count } from "../options/values.ts";
import type { Archive } from "../query/archive.ts";
import { ContextWindow, linesWithContext, neighboursOf, type Shown } from "../query/context.ts";
import type { Line, LinePlace } from "../query/line.ts";
import { UsageError } from "../system/errors.ts";
import { diskFiles } from "../system/files.ts";
import { AutoResetEvent, sleep } from "../system/waiting.ts";
import type { Command } from "./command.ts";
import { LinePrinter } from "./line-printer.ts";
import { print } from "./output.ts";
import { QUERY_FLAGS, searchFrom } from "./query-arguments.ts";
import { SPOOL_FLAGS } from "./spool-arguments.ts";

/** While following, changes are taken in no more often than this. */
const FOLLOW_PACE_MS = 50;

/** The lines before a match are held in memory. */
const MAX_CONTEXT = 1000;

export const cat: Command = {
  name: "cat",
  about: "print stored log records",
  operands: "[PATH]",
  flags: {
    json: { about: "print each record as a line of JSON" },
    follow: { short: "f", about: "go on printing records as they are stored" },
    lines: { short: "n", value: "N", about: "print only the last N" },
    ...QUERY_FLAGS,
    context: { short: "C", value: "N", about: "also print the N records before and after each" },
    count: { about: "print only how many there are" },
    ...SPOOL_FLAGS,
  },
  async run(args) {
    const [last, context = 0] = [args.get("lines", count()), args.get("context", count(0, MAX_CONTEXT))];
    for (const flag of ["follow", "context"])
      if (args.has(flag) && args.has("count")) throw new UsageError(`--count cannot be given with --${flag}`);
    const { archive, query } = await searchFrom(args);
    if (args.has("count")) return print([String(await countOf(archive, query, last))]);

    const printer = new LinePrinter(args.has("json"));
    if (args.has("follow")) return printer.print(follow(archive, query, last, context));
    const from = last === undefined ? undefined : await placeBeforeLast(last, archive, query);
    if (from === "none") return;
    await printer.print(context > 0 ? linesWithContext(archive, query, context, from) : archive.lines(query, { from }));
  },
};

async function countOf(archive: Archive, query: Query, most = Number.POSITIVE_INFINITY): Promise<number> {
  const enough = new AbortController();
  let found = 0;
  await archive.visit(query, () => ++found >= most && enough.abort(), { stop: enough.signal });
  return Math.min(found, most);
}

/** Where to read from for the last `count` lines, or the last before `from`. They are read twice, and so not held in memory. */
async function placeBeforeLast(
  count: number,
  archive: Archive,
  query: Query,
  from?: LinePlace,
): Promise<LinePlace | "none"> {
  let earliest: Line | undefined;
  let left = count;
  for await (const lines of count > 0 ? archive.lines(query, { direction: "backward", from }) : []) {
    earliest = lines[Math.min(left, lines.length) - 1];
    left -= lines.length;
    if (left <= 0) break;
  }
  return earliest ? { ...earliest.place, index: earliest.place.index - 1 } : "none";
}

async function* follow(
  archive: Archive,
  query: Query,
  last: number | undefined,
  context: number,
): AsyncGenerator<Shown[]> {
  const changed = new AutoResetEvent();
  diskFiles.watch(archive.path, () => changed.raise());
  archive.refresh();
  const window = context > 0 ? new ContextWindow(query, context) : undefined;
  const followed = window ? neighboursOf(query) : query;
  // The end is noted first, so that a line which is stored during the search for the last ones is not missed.
  let read = archive.follow(followed, last === undefined ? undefined : "end");
  const match = last === undefined ? "none" : await placeBeforeLast(last, archive, query);
  if (match !== "none") {
    const before = await placeBeforeLast(context, archive, followed, { ...match, index: match.index + 1 });
    read = archive.follow(followed, before === "none" ? match : before);
  }
  for (;;) {
    for await (const lines of read()) yield window?.take(lines) ?? lines;
    archive.close();
    await sleep(FOLLOW_PACE_MS);
    await changed.take();
    archive.refresh();
  }
}
