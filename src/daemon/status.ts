import { resolve } from "node:path";
import type { Config } from "../config/config.ts";
import type { Budget } from "../delivery/budget.ts";
import { describeHold, type Hold } from "../delivery/destination.ts";
import type { Route } from "../delivery/route.ts";
import type { Backlog } from "../delivery/source.ts";
import type { InputAccount } from "../ingest/input-account.ts";
import { addCounts, type DeliveryCounts, emptyCounts, totalLost } from "../ledger/delivery-counts.ts";
import type { InputCounts, Ledger } from "../ledger/ledger.ts";
import { isInLastDay } from "../ledger/recency.ts";
import { SIGNALS } from "../otlp/signal.ts";
import { DRAIN } from "../readers/reader.ts";
import type { Readers } from "../readers/readers.ts";
import { isStandIn } from "../readers/stand-ins.ts";
import type { BridgeLedger } from "../replay/bridge-ledger.ts";
import type { Head } from "../store/head.ts";
import { fullnessOf, type Usage } from "../store/store.ts";
import { type SendStatus, sendStatusOf } from "./send-requests.ts";

/** The name shown for items whose input is unknown, because the ledger was missing or ruined. No input can have it. */
const UNKNOWN_INPUT = "_unknown";

export interface InputStatus extends Pick<InputCounts, "accepted" | "filtered" | "refused"> {
  name: string;
  /** `behind` means that it has records to read, or has read some that are not stored yet. */
  state: "ok" | "behind" | "not-reading" | "not-configured" | "stopped";
  /** Why it is not reading. */
  lastError: string | null;
  warnings: string[];
  lost: number;
  lostBy: Record<string, number>;
  gaps: number;
  gapsBy: Record<string, number>;
  inLastDay: { lost: boolean; gaps: boolean };
}

export interface SinkStatus extends Omit<DeliveryCounts, "lost"> {
  name: string;
  state: "ok" | Hold["state"] | "awaiting-bridge" | "not-configured" | "stopped";
  /** Why it is holding its records. */
  lastError: string | null;
  pending: number;
  lost: number;
  lostBy: DeliveryCounts["lost"];
  /** How many times an error went out without context that a full spool may have dropped. Absent if none did. */
  contextGaps?: number;
  /** What was once in the counts and has been taken out, such as skipped records that were sent after all. */
  takenBack?: DeliveryCounts;
  /** Set while the quota holds back what `ljd send` asked for, and nothing else. */
  onlyRequestsWait?: true;
  inLastDay: { lost: boolean; quarantined: boolean; gaps: boolean };
  budget?: Budget["usage"];
  /** Why its last heartbeat was not taken. */
  heartbeatError?: string;
  /** Those of `ljd send`, oldest first. Absent if there have been none. */
  requests?: SendStatus[];
}

export interface TrialStatus {
  secondsLeft: number;
  /** The sinks that have yet to deliver. */
  waitingFor: string[];
}

export interface Status {
  running: boolean;
  configuration: {
    /** Eight hexadecimal digits that name the configuration in force. No secret goes into them. */
    hash: string;
    /** Why the file is not the configuration in force. */
    fallback: string | null;
    /** Present while `ljd reload --or-revert-after` may still revert it. */
    trial?: TrialStatus;
  };
  store: {
    /** A bridge has only the queues of records that are on their way. */
    kind: "spool" | "buffer" | "queue";
    /** Where the spool is, or the quarantine of a buffer. */
    directory: string;
    name: string;
    /** Why a power cut would erase what it holds. */
    notDurable: string | null;
    bytes: number;
    accepted: number;
    /** Acknowledged under `file.fsync: interval`, and not yet written or counted. */
    unwritten: number;
    /** Null if nothing bounds it. */
    freeBytes: number | null;
    /** The share of its room, from 0 to 1, that undelivered records take. */
    fullness: number;
    onFull: "block" | "drop-oldest";
    /** At the recent rate. Null unless records are piling up. */
    fullInSeconds: number | null;
    /** Why it refuses records. */
    lastError: string | null;
  };
  inputs: InputStatus[];
  sinks: SinkStatus[];
}

/** What only a running daemon has. */
export interface Live {
  routes: ReadonlyMap<string, Route>;
  inputs: ReadonlyMap<string, InputAccount>;
  openFiles: number;
  isDraining: boolean;
}

interface StoreView {
  head: Head;
  ledger: Ledger;
  readers: Readers;
  usage(): Usage;
}

/** What a status needs of the configuration. */
type Described = Pick<Config, "sinks" | "inputs" | "hash"> &
  Partial<Pick<Config, "buffer" | "fallback">> & { file: Pick<Config["file"], "directory" | "name" | "onFull"> };

/** Without `live`, this is the status of a daemon that is not running. */
export function statusOfStore({ head, ledger, readers, usage }: StoreView, config: Described, live?: Live): Status {
  readers.settle();
  const inOrder = new Set([
    ...config.sinks.flatMap(({ name }) => readers.get(name) ?? []),
    ...readers.all.filter((reader) => !isStandIn(reader)),
  ]);
  const sinks = [...inOrder].map((reader) => sinkStatus(reader.name, reader, reader.isConfigured, live));
  const unknown = { accepted: head.items - ledger.accepted, filtered: 0, refused: 0, lost: {} };
  const configured = config.inputs.map(({ name }) => name);
  const inputs = inputStatuses(ledger, configured, live);
  return {
    running: live !== undefined,
    configuration: configurationStatus(config),
    store: storeStatus(config.buffer ? "buffer" : "spool", usage(), head.items, sinks, config),
    inputs: unknown.accepted > 0 ? [...inputs, inputStatus(UNKNOWN_INPUT, unknown, false)] : inputs,
    sinks,
  };
}

/** `queued` are the items on their way from each appliance, which its ledger does not count yet. */
export function statusOfBridge(
  { ledger, accounts }: BridgeLedger,
  config: Config,
  running?: { live: Live; usage: Usage; queued: Map<string, number> },
): Status {
  const { live, usage = { bytes: 0, room: Number.POSITIVE_INFINITY }, queued } = running ?? {};
  const sinks = [...accounts].map(([name, account]) =>
    sinkStatus(name, live?.routes.get(name)?.backlog ?? { account, pending: () => 0 }, true, live),
  );
  const inputs = inputStatuses(ledger, [...(live?.inputs ?? ledger.inputs).keys()], live);
  for (const input of inputs) input.accepted += queued?.get(input.name) ?? 0;
  const accepted = inputs.reduce((sum, input) => sum + input.accepted, 0);
  const store = storeStatus("queue", usage, accepted, sinks, config);
  return { running: live !== undefined, configuration: configurationStatus(config), store, inputs, sinks };
}

function configurationStatus({ hash, fallback }: Described): Status["configuration"] {
  return { hash: hash(), fallback: fallback ?? null };
}

function storeStatus(
  kind: Status["store"]["kind"],
  usage: Usage,
  accepted: number,
  sinks: SinkStatus[],
  { file }: Described,
): Status["store"] {
  const { bytes, history = 0, room, bytesPerSecond = 0, problem, notDurable, unwrittenItems = 0 } = usage;
  const configured = sinks.filter(({ state }) => state !== "not-configured");
  const isPilingUp =
    configured.length === 0 ||
    configured.some(
      ({ state, pending, onlyRequestsWait }) =>
        pending > 0 && ((state !== "ok" && !onlyRequestsWait) || bytes - history > room / 10),
    );
  return {
    kind,
    directory: resolve(file.directory),
    name: file.name,
    notDurable: notDurable ?? null,
    bytes,
    accepted,
    unwritten: unwrittenItems,
    freeBytes: Number.isFinite(room) ? room : null,
    fullness: fullnessOf(usage) || 0,
    onFull: kind === "spool" ? file.onFull : "block",
    fullInSeconds: isPilingUp && bytesPerSecond > 0 && Number.isFinite(room) ? Math.round(room / bytesPerSecond) : null,
    lastError: problem ?? null,
  };
}

function inputStatuses(ledger: Ledger, configured: string[], live?: Live): InputStatus[] {
  return [...new Set([...configured, ...ledger.inputs.keys()])]
    .map((name) => inputStatus(name, ledger.countsOf(name), configured.includes(name), live))
    .filter(
      ({ state, accepted, filtered, refused, lost, gaps }) =>
        state !== "not-configured" || accepted + filtered + refused + lost + gaps > 0,
    );
}

function inputStatus(name: string, counts: InputCounts, isConfigured: boolean, live?: Live): InputStatus {
  const { accepted, filtered, refused, gaps = {} } = counts;
  const health = live?.inputs.get(name)?.health;
  const problems = health?.allProblems ?? (live && isConfigured ? ["it is not running; see the log"] : []);
  const running = problems.length > 0 ? "not-reading" : health?.isBehind ? "behind" : "ok";
  return {
    name,
    state: !isConfigured ? "not-configured" : live ? running : "stopped",
    lastError: firstFew(problems).join("; ") || null,
    warnings: firstFew(health?.warnings.texts ?? []),
    accepted,
    filtered,
    refused,
    lost: totalLost(counts),
    lostBy: counts.lost,
    gaps: totalLost({ lost: gaps }),
    gapsBy: gaps,
    inLastDay: { lost: isInLastDay(counts.lastLossAt), gaps: isInLastDay(counts.lastGapAt) },
  };
}

/** A thousand unreadable files must not make a thousand lines. */
function firstFew(texts: string[]): string[] {
  return texts.length > 4 ? [...texts.slice(0, 3), `and ${texts.length - 3} more; see the log`] : texts;
}

/** A sink's counts as a metric has them: nothing is ever taken out of them. */
export function countersOf({ delivered, skipped, quarantined, lostBy, takenBack }: SinkStatus): DeliveryCounts {
  const counters = { delivered, skipped, quarantined, lost: { ...lostBy } };
  if (takenBack) addCounts(counters, takenBack);
  return counters;
}

function sinkStatus(name: string, backlog: Backlog, isConfigured: boolean, live?: Live): SinkStatus {
  const { entries } = backlog.account;
  const counts = backlog.unbooked?.() ?? emptyCounts();
  addCounts(counts, entries.tally);
  const route = live?.routes.get(name);
  const { requests = [] } = entries.recalls ?? {};
  const pending = SIGNALS.reduce((sum, signal) => sum + backlog.pending(signal), 0);
  const running = name === DRAIN && pending > 0 && !live?.isDraining ? "awaiting-bridge" : (route?.hold?.state ?? "ok");
  return {
    name,
    state: !isConfigured ? "not-configured" : live ? running : "stopped",
    lastError: route?.hold ? describeHold(route.hold) : null,
    delivered: counts.delivered,
    // A record that is recalled before the sink has passed it over comes out of `pending`.
    pending: Math.max(0, pending + Math.min(0, counts.skipped)),
    skipped: Math.max(0, counts.skipped),
    quarantined: counts.quarantined,
    lost: totalLost(counts),
    lostBy: counts.lost,
    contextGaps: entries.contextGaps,
    takenBack: structuredClone(entries.takenBack),
    onlyRequestsWait: route?.isQuotaHoldingOnlyRequests || undefined,
    inLastDay: {
      lost: isInLastDay(entries.lastLossAt),
      quarantined: isInLastDay(entries.lastQuarantinedAt),
      gaps: isInLastDay(entries.lastGapAt),
    },
    budget: route?.budget?.usage,
    heartbeatError: route?.heartbeats.find(({ problem }) => problem)?.problem,
    requests: requests.length > 0 ? requests.map((request) => sendStatusOf(name, request)) : undefined,
  };
}
