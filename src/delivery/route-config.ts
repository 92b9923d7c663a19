// What a route is made from: one sink's configuration, and the parts that all routes share.
import type { Condition } from "../event/condition.ts";
import type { SinkIdentity } from "../ledger/destination.ts";
import type { ContextLimits } from "../ledger/recalls.ts";
import type { Repair } from "../query/clock-repair.ts";
import type { Clock } from "../system/clock.ts";
import type { Log } from "../system/log.ts";
import type { SetAside } from "./bisector.ts";
import type { BudgetLimits } from "./budget.ts";
import type { HeartbeatMaker } from "./heartbeat.ts";
import type { Batching } from "./lane.ts";
import type { Sink, SinkContext } from "./sink.ts";

export const ORDERS = ["oldest-first", "errors-first", "newest-first"] as const;

/** One entry of `sinks`, or of `collector.url`. */
export interface RouteConfig extends SinkIdentity {
  /** A reload starts the route anew if this has changed. */
  written: string;
  /** Without `waitMs`, a trickle gathers for as long as the sink's `gatherMs`. */
  batching: Pick<Batching, "maxRecords" | "urgentSeverity"> & { waitMs: number | undefined; maxBytes: number };
  /** Only the log records for which it holds are sent. It has no say over the other signals. */
  when?: Condition;
  /** Of its log records. Only a daemon's own store can be read in any but the first. */
  order?: (typeof ORDERS)[number];
  context?: ContextLimits;
  budget?: BudgetLimits;
  waitForClockMs?: number;
  /** Patterns for the names of the interfaces that it may send by. */
  onlyVia?: string[];
  /** The files of its tokens, passwords and certificates. When one changes, a sink that is backing off tries at once. */
  credentialFiles?: string[];
  create(context: SinkContext): Sink | Promise<Sink>;
}

/** What all the routes of one command share. */
export interface RouteParts {
  clock: Pick<Clock, "wallMs" | "uptimeMs">;
  /** Of the store that the records come from. */
  streamId: bigint;
  /** The least time between requests that are not full. */
  paceMs: number;
  logOf(name: string): Log;
  setAsideFor(name: string, log: Log): SetAside;
  /** The resource of the loss notices. Without it none are sent. */
  resource?(): ReadonlyMap<string, string>;
  /** Without it no heartbeats are sent. */
  makeHeartbeat?: HeartbeatMaker;
  repair?: Repair;
  /** Polled until it returns false. `statedMs` is the sink's `wait-for-clock`. */
  waitsForClock?(statedMs: number | undefined): boolean;
  /** Whether the sink of this name starts out paused. */
  isPaused?(name: string): boolean;
  /** How many failed attempts in a row to make before giving up. A daemon leaves it out, and never gives up. */
  patience?: number;
}
