// What `ljd view` shows of `ljd status`. It needs no configuration, since the spool may be a copy from another machine.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { ask, identityOfSpool } from "../daemon/control.ts";
import { type InputStatus, type SinkStatus, type Status, statusOfStore } from "../daemon/status.ts";
import { verdictOn } from "../daemon/verdict.ts";
import { isHeldOnPurpose } from "../delivery/gate.ts";
import type { Spending } from "../ledger/spending.ts";
import type { Archive } from "../query/archive.ts";
import { snapshotOf } from "../readers/snapshot.ts";
import type { SpoolLocation } from "../store/spool/spool.ts";
import { Failure } from "../system/errors.ts";
import { diskFiles } from "../system/files.ts";
import type { Log } from "../system/log.ts";
import { formatSize } from "../system/text.ts";
import type { Delivery, ShownPart } from "../view/messages.ts";
import { withPauses } from "./status.ts";
import { describeConfiguration, describeInput, describeSink, describeStore } from "./status-text.ts";

/** The page asks every few seconds, which would repeat each warning without end. */
const SILENT: Log = { info() {}, warn() {}, error() {} };

interface Found {
  status: Status;
  /** By sink, for a daemon that is not running: its files have what it spent of a quota, but not the limit. */
  spending?: Map<string, Spending>;
  /** Why a daemon that may be running could not be asked. */
  unasked?: string;
}

/** Neither a quarantine nor a lone segment has sinks of its own. */
export async function deliveryOf({ path, spools }: Archive, isQuarantine: boolean): Promise<Delivery> {
  const whole = !isQuarantine && statSync(path).isDirectory() ? spools : [];
  const found = await Promise.all(whole.map(({ directory, name }) => find({ directory, name })));
  const verdicts = found.map(({ status, unasked }) =>
    unasked ? { gettingOut: true, summary: `This is from the spool's files, since ${unasked}.` } : verdictOn(status),
  );
  const running = found.filter(({ status }) => status.running);
  return {
    path: resolve(path),
    summary: [...new Set(verdicts.map(({ summary }) => summary))].join(" ") || "There is no record of delivery here.",
    health: running.length === 0 ? "idle" : verdicts.every(({ gettingOut }) => gettingOut) ? "good" : "bad",
    store: found.flatMap(({ status }) => [...describeStore(status.store), ...describeConfiguration(status)]),
    parts: found.flatMap(({ status, spending }) => [
      ...status.sinks.map((sink) => partOfSink(sink, spending?.get(sink.name))),
      ...status.inputs.filter(needsAttention).map(partOfInput),
    ]),
  };
}

async function find(location: SpoolLocation): Promise<Found> {
  try {
    const status = await ask(identityOfSpool(location), "status");
    return status ? { status } : fromFiles(location);
  } catch (error) {
    if (error instanceof Failure) return { ...fromFiles(location), unasked: error.message };
    throw error;
  }
}

/** Each sink that the spool knows is taken to be configured. */
function fromFiles(location: SpoolLocation): Found {
  const file = { ...location, maxTotal: undefined, minFree: undefined, onFull: "block" } as const;
  const snapshot = snapshotOf(diskFiles, file, SILENT);
  try {
    for (const reader of snapshot.readers.all) reader.isConfigured = true;
    const status = withPauses(statusOfStore(snapshot, { file, sinks: [], inputs: [], hash: () => "" }));
    // This disk may not be the one that the daemon had.
    Object.assign(status.store, { freeBytes: null, notDurable: null });
    const spending = new Map(snapshot.readers.all.map(({ name, account }) => [name, account.entries.spending]));
    return { status, spending };
  } finally {
    snapshot.spool.close();
  }
}

function partOfSink(sink: SinkStatus, spending: Spending = {}): ShownPart {
  const [title = "", ...details] = describeSink(sink).map((line) => line.trim());
  const spent = Object.entries(spending).map(([quota, { bytes }]) => `${quota} quota: ${formatSize(bytes)} sent`);
  return {
    title,
    health: sink.state === "ok" ? "good" : sink.state === "stopped" || isHeldOnPurpose(sink) ? "idle" : "bad",
    details: [...details, ...spent],
    quotas: Object.entries(sink.budget ?? {}).map(([name, { spent, limit }]) => ({ name, share: spent / limit })),
  };
}

function needsAttention({ lastError, warnings, refused, lost, gaps }: InputStatus): boolean {
  return lastError !== null || warnings.length + refused + lost + gaps > 0;
}

function partOfInput(input: InputStatus): ShownPart {
  const [first = "", ...details] = describeInput(input).map((line) => line.trim());
  const [, title = first, counts] = /^(.*?): (.*)$/s.exec(first) ?? [];
  return {
    title,
    health: input.lastError ? "bad" : "idle",
    details: counts ? [counts, ...details] : details,
    quotas: [],
  };
}
