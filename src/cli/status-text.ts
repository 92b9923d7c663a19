// `ljd status` for people, in 80 columns.
import type { InputStatus, SinkStatus, Status } from "../daemon/status.ts";
import { LOSS_REASONS, type LossReason } from "../ledger/tally.ts";
import { DRAIN } from "../store/position.ts";
import { counted, formatDuration, formatSize, grouped, printable } from "../system/text.ts";

const COLUMNS = 80;

const STATES: Record<SinkStatus["state"], string> = {
  ok: "ok",
  retrying: "retrying",
  "needs-operator": "needs attention",
  "over-budget": "over its budget",
  "awaiting-clock": "waiting",
  "not-configured": "not configured; its records are held until ljd forget",
  stopped: "stopped",
};

export function describeStatus(status: Status): string[] {
  const { store, sinks, inputs } = status;
  const paragraphs = [
    [verdictOn(status), describeStore(store)],
    sinks.flatMap(describeSink),
    inputs.flatMap(describeInput),
  ];
  return paragraphs
    .filter((lines) => lines.length > 0)
    .flatMap((lines) => ["", ...lines.flatMap(wrapped)])
    .slice(1);
}

const namesOf = (sinks: SinkStatus[]): string => sinks.map(({ name }) => name).join(", ");

function verdictOn({ running, inputs, sinks, store }: Status): string {
  const stuck = sinks.filter(({ state, pending }) => state !== "ok" && state !== "not-configured" && pending > 0);
  const waiting = Math.max(0, ...sinks.filter(({ state }) => state !== "not-configured").map(({ pending }) => pending));
  if (!running) return "Records are NOT getting out: ljd is not running.";
  if (stuck.length > 0) return `Records are NOT getting out to ${namesOf(stuck)}.`;
  if (sinks.every(({ state }) => state === "not-configured"))
    return "Records are stored and NOT sent: no sink is configured.";
  if (store.lastError) return "New records are being refused.";
  if (waiting > 0 && sinks.every(({ name }) => name === DRAIN)) return "Records are waiting for a bridge.";
  if (waiting > 0) return `Records are getting out; ${grouped(waiting)} to go.`;
  const held = sinks.filter(({ pending }) => pending > 0);
  if (held.length > 0) return `Records are getting out, and are also held for ${namesOf(held)}.`;
  const missed = [...inputs.map(({ lost }) => lost), ...sinks.map(({ lost, quarantined }) => lost + quarantined)];
  return missed.some(Boolean)
    ? "Nothing is waiting, but some records were lost or quarantined."
    : "Everything has got out.";
}

function describeStore(store: Status["store"]): string {
  const { kind, bytes, freeBytes, accepted } = store;
  const size = freeBytes === null ? formatSize(bytes) : `${formatSize(bytes)} used, ${formatSize(freeBytes)} free`;
  return `${kind === "spool" ? "Spool" : "Buffer"}: ${size}; ${counted(accepted, "record")} accepted.${outlookOf(store)}`;
}

function outlookOf({ onFull, fullInSeconds, lastError }: Status["store"]): string {
  const then = onFull === "block" ? "refuses new records" : "drops the oldest records";
  if (lastError) return ` Refusing records: ${lastError}.`;
  if (fullInSeconds === null) return "";
  if (fullInSeconds === 0) return ` It is full, and ${then}.`;
  return ` It is full in about ${formatDuration(fullInSeconds * 1000)}, and then ${then}.`;
}

function describeSink({
  name,
  state,
  lastError,
  lostBy,
  budget = {},
  delivered,
  pending,
  skipped,
  quarantined,
  lost,
}: SinkStatus): string[] {
  return [
    name === DRAIN ? "bridge (replay.drain)" : `sink ${name}: ${STATES[state]}${lastError ? `: ${lastError}` : ""}`,
    `  ${figures({ delivered, pending, skipped, quarantined, lost })}`,
    ...Object.entries(lostBy).map(
      ([reason, items]) => `  lost ${grouped(items)}: ${LOSS_REASONS[reason as LossReason]}`,
    ),
    ...Object.entries(budget).map(
      ([quota, { spent, limit }]) => `  ${quota} quota: ${formatSize(spent)} of ${formatSize(limit)} sent`,
    ),
  ];
}

function describeInput({ name, lostBy, accepted, filtered, refused, lost }: InputStatus): string[] {
  return [
    `input ${name}: ${figures({ accepted, filtered, refused, lost })}`,
    ...Object.entries(lostBy).map(([reason, items]) => `  lost ${grouped(items)}: ${reason}`),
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
