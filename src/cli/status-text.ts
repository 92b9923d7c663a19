// `ljd status` for people, in 80 columns.
import type { SendStatus } from "../daemon/send-requests.ts";
import type { InputStatus, SinkStatus, Status } from "../daemon/status.ts";
import { describeTrial, verdictOn } from "../daemon/verdict.ts";
import { LOSS_REASONS, type LossReason } from "../ledger/delivery-counts.ts";
import { DRAIN } from "../readers/reader.ts";
import { counted, formatDuration, formatSize, grouped, printable } from "../system/text.ts";

const COLUMNS = 80;

const STATES: Record<SinkStatus["state"], string> = {
  ok: "ok",
  retrying: "retrying",
  "needs-operator": "needs attention",
  "over-budget": "over its budget",
  "awaiting-clock": "waiting",
  "awaiting-interface": "held by only-via",
  paused: "paused",
  "awaiting-bridge": "no bridge is connected",
  "not-configured": "not configured; its records are held until ljd forget, or until their room is needed",
  stopped: "stopped",
};

export function describeStatus(status: Status): string[] {
  const { store, sinks, inputs } = status;
  const paragraphs = [
    describeStore(store),
    describeConfiguration(status),
    sinks.flatMap(describeSink),
    inputs.flatMap(describeInput),
  ];
  const details = paragraphs.filter((lines) => lines.length > 0).flatMap((lines) => ["", ...lines.flatMap(wrapped)]);
  // The first line is never wrapped, since scripts take it alone.
  return [verdictOn(status).summary, ...details.slice(1)];
}

export function describeConfiguration({ configuration }: Status): string[] {
  const { fallback, trial } = configuration ?? {};
  if (trial) return [`configuration: ${describeTrial(trial)}`];
  return fallback ? [`configuration: running the last one that worked, since ${fallback}`] : [];
}

export function describeStore(store: Status["store"]): string[] {
  const { kind, bytes, freeBytes, accepted, notDurable } = store;
  const size = freeBytes === null ? formatSize(bytes) : `${formatSize(bytes)} used, ${formatSize(freeBytes)} free`;
  return [
    `${kind.charAt(0).toUpperCase()}${kind.slice(1)}: ${size}; ${counted(accepted, "record")} accepted.${outlookOf(store)}`,
    ...(notDurable ? [`It is NOT durable: ${notDurable}.`] : []),
  ];
}

function outlookOf({ onFull, fullInSeconds, lastError }: Status["store"]): string {
  const then = onFull === "block" ? "refuses new records" : "drops the oldest records";
  if (lastError) return ` Refusing records: ${lastError}.`;
  if (fullInSeconds === null) return "";
  if (fullInSeconds === 0) return ` It is full, and ${then}.`;
  return ` It is full in about ${formatDuration(fullInSeconds * 1000)}, and then ${then}.`;
}

export function describeSink(sink: SinkStatus): string[] {
  const { name, state, lastError, lostBy, budget = {}, delivered, pending, skipped, quarantined, lost } = sink;
  return [
    `${name === DRAIN ? "bridge (replay.drain)" : `sink ${name}`}: ${STATES[state]}${lastError ? `: ${lastError}` : ""}`,
    `  ${figures({ delivered, pending, skipped, quarantined, lost })}`,
    ...Object.entries(lostBy).map(
      ([reason, items]) => `  lost ${grouped(items)}: ${LOSS_REASONS[reason as LossReason]}`,
    ),
    ...(sink.contextGaps
      ? [`  ${counted(sink.contextGaps, "gap")}: the full spool dropped lines just before an error`]
      : []),
    ...Object.entries(budget).map(
      ([quota, { spent, limit }]) => `  ${quota} quota: ${formatSize(spent)} of ${formatSize(limit)} sent`,
    ),
    ...(sink.heartbeatError ? [`  the heartbeat is not getting through: ${sink.heartbeatError}`] : []),
    ...describeSends(sink.requests),
  ];
}

/** Of the requests that have ended, only the latest is shown. */
function describeSends(requests: SendStatus[] = []): string[] {
  return requests
    .filter((request) => request.state === "pending" || request === requests.at(-1))
    .map((request) => `  ${describeSend(request)}`);
}

export function describeSend({ id, state, since, until, delivered, incomplete }: SendStatus): string {
  const span = `from ${since}${until ? ` to ${until}` : ""}`.replace(/\.\d+Z/g, "Z");
  const gone = incomplete ? "; part of that was no longer stored" : "";
  return `request ${id}: ${state}, ${counted(delivered, "record")} sent, ${span}${gone}`;
}

export function describeInput(input: InputStatus): string[] {
  const { name, lastError, warnings, lostBy, gapsBy, accepted, filtered, refused, lost, gaps } = input;
  return [
    `input ${name}: ${figures({ accepted, filtered, refused, lost })}${gaps > 0 ? `, ${counted(gaps, "gap")}` : ""}`,
    ...(lastError ? [`  NOT reading: ${lastError}`] : []),
    ...warnings.map((warning) => `  warning: ${warning}`),
    ...Object.entries(lostBy).map(([reason, items]) => `  lost ${grouped(items)}: ${reason}`),
    ...Object.entries(gapsBy).map(([cause, count]) => `  ${counted(count, "gap")}: ${cause}`),
  ];
}

function figures(counts: Record<string, number>): string {
  return Object.entries(counts)
    .map(([name, count]) => `${grouped(count)} ${name}`)
    .join(", ");
}

function wrapped(line: string): string[] {
  const lines: string[] = [];
  let rest = printable(line);
  while (rest.length > COLUMNS) {
    const space = rest.lastIndexOf(" ", COLUMNS);
    const end = space > COLUMNS / 2 ? space : COLUMNS;
    lines.push(rest.slice(0, end));
    rest = `    ${rest.slice(end).trimStart()}`;
  }
  return [...lines, rest];
}
