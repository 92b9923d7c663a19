import type { Config } from "../config/config.ts";
import type { Budget } from "../delivery/budget.ts";
import type { Hold } from "../delivery/courier.ts";
import { describeSetback } from "../delivery/sink.ts";
import type { InputCounts } from "../ledger/ledger.ts";
import { emptyTally, type Tally, totalLost } from "../ledger/tally.ts";
import { SIGNALS } from "../otlp/signal.ts";
import { DRAIN, type Position } from "../store/position.ts";
import type { Store } from "../store/store.ts";
import type { RunningSink, Sinks } from "./sinks.ts";

/** Whose records the ledger cannot tell: those from before it was kept, or was ruined. No input can have this name. */
const UNKNOWN_INPUT = "_unknown";

export interface InputStatus extends Omit<InputCounts, "lost"> {
  name: string;
  lost: number;
  lostBy: InputCounts["lost"];
}

export interface SinkStatus extends Omit<Tally, "lost"> {
  name: string;
  state: "ok" | Hold["state"] | "not-configured" | "stopped";
  /** Why it is holding its records. */
  lastError: string | null;
  pending: number;
  lost: number;
  lostBy: Tally["lost"];
  budget?: Budget["usage"];
}

export interface Status {
  running: boolean;
  store: {
    kind: "spool" | "buffer";
    bytes: number;
    accepted: number;
    /** Null if nothing bounds it. */
    freeBytes: number | null;
    onFull: "block" | "drop-oldest";
    /** At the recent rate. Null unless records are piling up. */
    fullInSeconds: number | null;
    /** Why it refuses records. */
    lastError: string | null;
  };
  inputs: InputStatus[];
  sinks: SinkStatus[];
}

export type StoreView = Pick<Store, "head" | "ledger" | "positions" | "usage">;

/** Without `live`, it is of a daemon that is down. */
export function statusOf(store: StoreView, config: Config, live?: { sinks: Sinks }): Status {
  const configured = config.sinks.map(({ name }) => name);
  const sinks = [...new Set([...configured, ...store.positions.keys()])].map((name) => {
    const isWanted = name === DRAIN || configured.includes(name);
    return sinkStatus(
      name,
      isWanted ? (live ? "ok" : "stopped") : "not-configured",
      store.positions.get(name),
      live?.sinks.running.get(name),
    );
  });
  const { bytes, history = 0, room, bytesPerSecond = 0, problem } = store.usage();
  const isPilingUp =
    sinks.length === 0 ||
    sinks.some(({ name, state, pending }) => pending > 0 && (state !== "ok" || name === DRAIN)) ||
    sinks.some(({ pending }) => pending > 0 && bytes - history > room / 10);
  return {
    running: live !== undefined,
    store: {
      kind: config.buffer ? "buffer" : "spool",
      bytes,
      accepted: store.head.items,
      freeBytes: Number.isFinite(room) ? room : null,
      onFull: config.buffer ? "block" : config.file.onFull,
      fullInSeconds:
        isPilingUp && bytesPerSecond > 0 && Number.isFinite(room) ? Math.round(room / bytesPerSecond) : null,
      lastError: problem ?? null,
    },
    inputs: inputStatuses(store, config),
    sinks,
  };
}

function inputStatuses({ ledger, head }: StoreView, config: Config): InputStatus[] {
  const configured = config.inputs.map(({ name }) => name);
  const all = [...new Set([...configured, ...ledger.inputs.keys()])].map((name) => ({
    name,
    ...ledger.countsOf(name),
  }));
  const unknown = { name: UNKNOWN_INPUT, accepted: head.items - ledger.accepted, filtered: 0, refused: 0, lost: {} };
  return [...all, unknown]
    .map((each) => ({ ...each, lost: totalLost(each), lostBy: each.lost }))
    .filter(
      ({ name, accepted, filtered, refused, lost }) =>
        configured.includes(name) || accepted + filtered + refused + lost > 0,
    );
}

function sinkStatus(name: string, state: SinkStatus["state"], position?: Position, running?: RunningSink): SinkStatus {
  // This also counts what it passes over.
  position?.confirmedThrough();
  const tally = position?.progress.tally ?? emptyTally();
  const { delivered, skipped, quarantined } = tally;
  const hold = running?.delivery.hold;
  return {
    name,
    state: hold?.state ?? state,
    lastError: hold ? describeSetback(hold) : null,
    delivered,
    pending: SIGNALS.reduce((sum, signal) => sum + (position?.pending(signal) ?? 0), 0),
    skipped,
    quarantined,
    lost: totalLost(tally),
    lostBy: { ...tally.lost },
    budget: running?.budget?.usage,
  };
}
