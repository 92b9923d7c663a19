// The answers that are lines: a page of them, those that arrive, and an export.
import { timeOf } from "../event/event.ts";
import { formatJson } from "../event/formats.ts";
import { identifiersOf } from "../event/identifiers.ts";
import { bootName, type Query } from "../event/query.ts";
import { severityNameOf, severityTextOf } from "../event/severity.ts";
import { toRfc3339 } from "../event/time.ts";
import { toText } from "../event/value-text.ts";
import { choice, count } from "../options/values.ts";
import type { Archive } from "../query/archive.ts";
import type { Line, LinePlace } from "../query/line.ts";
import { sleep } from "../system/waiting.ts";
import type { LinesFound, ShownLine } from "./messages.ts";
import { formatPlace, parameter, place, queryOf } from "./parameters.ts";
import type { Reply } from "./reply.ts";

const USUAL_LINES = 200;
const MOST_LINES = 1000;

/** Lines are sent once they reach this size, since one record can hold a great many. */
const BYTES_AT_ONCE = 64 * 1024;

/** A page ends early at this size, so that huge lines do not choke the browser. */
const BYTES_A_PAGE = 2 * 1024 * 1024;

/** The spool may be on a network file system, where no change is announced. */
const FOLLOW_PACE_MS = 500;

export async function answerLines(archive: Archive, given: URLSearchParams, reply: Reply<LinesFound>): Promise<void> {
  const query = queryOf(given);
  const direction = parameter(given, "direction", choice(["backward", "forward"])) ?? "backward";
  const at = parameter(given, "at", place);
  // A read leaves out the line that it starts from, so to include one it starts next to that.
  const from = at ? { ...at, index: at.index + (direction === "backward" ? 1 : -1) } : parameter(given, "from", place);
  if (given.has("follow")) return follow(archive, query, from, reply);

  let linesLeft = parameter(given, "limit", count(1, MOST_LINES)) ?? USUAL_LINES;
  let bytesLeft = BYTES_A_PAGE;
  const onProgress = (share: number): void => reply.progress(share);
  for await (const found of inPortions(archive.lines(query, { direction, from, stop: reply.stop, onProgress }))) {
    const lines = found.slice(0, linesLeft);
    linesLeft -= lines.length;
    for (const { bytes } of lines) bytesLeft -= bytes;
    await reply.send({ value: { lines: lines.map(shown) } });
    if (linesLeft === 0 || bytesLeft <= 0) return reply.send({ value: { lines: [], hasMore: true } });
  }
  await reply.send({ value: { lines: [], hasMore: false } });
}

async function follow(archive: Archive, query: Query, from: LinePlace | undefined, reply: Reply<LinesFound>) {
  const { stop } = reply;
  const newLines = archive.follow(query, from);
  await reply.send({ value: { lines: [] } });
  while (!stop.aborted) {
    for await (const lines of inPortions(newLines({ stop }))) await reply.send({ value: { lines: lines.map(shown) } });
    archive.close();
    await sleep(FOLLOW_PACE_MS, stop);
    archive.refresh();
  }
}

/** Oldest first, as `ljd cat --json` prints them. */
export async function exportLines(archive: Archive, query: Query, reply: Reply<never>): Promise<void> {
  for await (const lines of inPortions(archive.lines(query, { stop: reply.stop })))
    await reply.sendLines(lines.map(({ event }) => formatJson(event)));
}

async function* inPortions(batches: AsyncIterable<Line[]>): AsyncGenerator<Line[]> {
  for await (const batch of batches) {
    let [start, bytes] = [0, 0];
    for (const [index, line] of batch.entries()) {
      bytes += line.bytes;
      if (bytes < BYTES_AT_ONCE && index < batch.length - 1) continue;
      yield batch.slice(start, index + 1);
      [start, bytes] = [index + 1, 0];
    }
  }
}

function shown({ event, place, bootId, input }: Line): ShownLine {
  const { host, service, tag } = event;
  const boot = bootId === undefined ? undefined : bootName(bootId);
  const known = Object.entries({ severity: severityTextOf(event), host, service, tag, input, boot });
  const origin = [...known, ...identifiersOf(event), ...event.resource];
  return {
    place: formatPlace(place),
    time: timeOf(event) ? toRfc3339(timeOf(event)) : "",
    level: severityNameOf(event),
    service: service ?? tag ?? "",
    message: toText(event.message),
    fields: [...event.fields].map(([name, value]) => [name, toText(value)]),
    origin: origin.flatMap(([name, value]) => (value === undefined ? [] : [[name, toText(value)] as const])),
    json: formatJson(event),
  };
}
