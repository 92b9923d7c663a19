import { setMaxListeners } from "node:events";
import { statSync } from "node:fs";
import { SinkActivity } from "../ledger/activity.ts";
import { bySignal, type Signal } from "../otlp/signal.ts";
import { messageOf } from "../system/errors.ts";
import { Trouble } from "../system/log.ts";
import { atMost, Semaphore, sleep, Wakeup } from "../system/waiting.ts";
import type { SetAside } from "./bisector.ts";
import { Budget } from "./budget.ts";
import type { Destination, Hold } from "./destination.ts";
import { Gate } from "./gate.ts";
import { Heartbeat } from "./heartbeat.ts";
import { type Batching, Lane } from "./lane.ts";
import { NoticeSource } from "./notice-source.ts";
import { type Lead, Precedence, type Rank } from "./precedence.ts";
import { closeSink, type PreparedSink, signalsOf } from "./prepared-sink.ts";
import { RetryLoop } from "./retry-loop.ts";
import type { RouteParts } from "./route-config.ts";
import { SelectingSource, selectionBy } from "./selecting-source.ts";
import type { Backlog, Source } from "./source.ts";

/** On shutdown, a request under way gets this long, since its answer saves sending it again. */
const GRACE_MS = 1000;

const MAX_CONCURRENT_REQUESTS = 8;
const CLOCK_POLL_MS = 500;

/** Log records that go before the others. Its source calls `onProgress` whenever `confirmedThrough` may have risen. */
export interface LeadingSource extends Lead {
  rank: Rank;
  open(onProgress: () => void): Source;
}

/**
 * Everything that one destination needs: its sink, account, budget, quarantine and state. `serve`, `bridge` and
 * `replay` differ only in the sources that they give to `deliver`. Each source gets a lane of its own, so a signal
 * that is refused holds up no other, and a lane that throws is started again.
 */
export class Route {
  readonly prepared: PreparedSink;
  readonly backlog: Backlog;
  readonly budget: Budget | undefined;
  readonly gate: Gate;
  readonly activity = new SinkActivity();
  readonly heartbeats: Heartbeat[] = [];
  readonly #parts: RouteParts;
  readonly #destination: Destination;
  readonly #setAside: SetAside;
  readonly #stop = new AbortController();
  readonly #abort = new AbortController();
  readonly #lanes = new Set<Promise<void>>();
  readonly #running = new Set<Lane>();
  #started: Promise<void> | undefined;
  /** Aborting it ends the lane of the recalls, which is then started again. */
  #recalling: AbortController | undefined;

  constructor(prepared: PreparedSink, backlog: Backlog, parts: RouteParts) {
    const { config, sink, traffic, log } = prepared;
    const { clock, repair, patience = Number.POSITIVE_INFINITY } = parts;
    const { entries, saver } = backlog.account;
    this.prepared = prepared;
    this.backlog = backlog;
    this.#parts = parts;
    this.budget =
      config.budget && new Budget({ limits: config.budget, traffic, clock, spending: entries.spending, ...saver });

    const setAside = parts.setAsideFor(config.name, log);
    this.#setAside = async (records, cause, attempts) => {
      await setAside(records, cause, attempts);
      this.activity.setAside.batches++;
      this.activity.setAside.inARow++;
    };

    // A budget can tell what a request cost only if no other is under way.
    const onlyRequest = this.budget && new Semaphore(1);
    const [stop, abort] = [this.#stop.signal, this.#abort.signal];
    const { credentialFiles = [] } = config;
    setMaxListeners(0, stop, abort);
    const backoffs = new Wakeup();
    const onFreshStart = (): void => backoffs.wake();
    this.gate = new Gate({ traffic, log, abort, onFreshStart }, parts.isPaused?.(config.name) ?? false);
    this.#destination = {
      sink,
      gate: this.gate,
      requests: bySignal(() => onlyRequest ?? new Semaphore(sink.isConcurrent ? MAX_CONCURRENT_REQUESTS : 1)),
      precedence: new Precedence(),
      isEager: (config.order ?? "oldest-first") !== "oldest-first" || Boolean(config.budget?.reserve),
      troubles: {},
      rejections: bySignal(() => new Trouble(log)),
      holds: {},
      activity: this.activity,
      traffic,
      account: backlog.account,
      log,
      stop,
      maxBytes: config.batching.maxBytes,
      patience,
      pausedUntil: 0,
      backoffs,
      credentialsVersion: credentialFiles.length > 0 ? () => credentialFiles.map(versionOf).join() : undefined,
      budget: this.budget,
      repair,
    };
  }

  get signals(): Signal[] {
    return signalsOf(this.prepared);
  }

  get stopping(): AbortSignal {
    return this.#stop.signal;
  }

  /** Undefined if everything is moving. Of several, it gives one that needs the operator. */
  get hold(): Hold | undefined {
    if (this.gate.closure) return this.gate.closure;
    const holds = Object.values(this.#destination.holds).flatMap((hold) => hold ?? []);
    return holds.find(({ state, earlier }) => state === "needs-operator" || earlier) ?? holds[0];
  }

  /** Whether all that is held is what `ljd send` asked for, and only by the quota. Other records still get out. */
  get isQuotaHoldingOnlyRequests(): boolean {
    const { holds, precedence } = this.#destination;
    if (this.gate.closure || holds.recalls?.state !== "over-budget") return false;
    // The same lane sends context, for which the backlog does wait.
    return Object.values(holds).filter(Boolean).length === 1 && !precedence.isAwaited("recalls");
  }

  /** Ends any backoff. A pause that the destination asked for goes on. */
  retryNow(): void {
    this.#destination.backoffs.wake();
  }

  /** Resolves once the route may send. From then on it sends the notices of losses, even if it is given no source. */
  start(): Promise<void> {
    if (!this.#started) this.#sendHeartbeats();
    this.#started ??= this.#waitForClock().then(() => this.#sendNotices());
    return this.#started;
  }

  /**
   * Resolves when every source has ended, or the route is stopped. It rejects only if it has run out of patience.
   * After a lane has thrown, `sourceOf` is asked again, and must give all that is not confirmed.
   */
  async deliver(sourceOf: (signal: Signal) => Source, leading: LeadingSource[] = []): Promise<void> {
    const { precedence } = this.#destination;
    for (const each of leading) precedence.add(each.rank, each);
    await this.start();
    const { config, sink } = this.prepared;
    const { waitMs } = config.batching;
    const gatherMs = waitMs === undefined ? (sink.gatherMs ?? 0) : 0;
    const batching = { ...config.batching, waitMs: waitMs ?? 0, gatherMs, paceMs: this.#parts.paceMs };
    const atOnce = { ...batching, waitMs: 0, gatherMs: 0 };
    const lanes = [
      ...leading.map(({ rank, open }) => this.#runLane("logs", () => open(precedence.noteProgress), atOnce, rank)),
      ...this.signals.map((signal) => this.#runLane(signal, () => sourceOf(signal), batching)),
    ];
    await Promise.allSettled(lanes);
    await Promise.all(lanes);
  }

  /** Runs a lane for log records that `when` passed over, until the route is stopped. */
  async recall({ open, ...lead }: Omit<LeadingSource, "rank">): Promise<void> {
    const { precedence, stop } = this.#destination;
    precedence.add("recalls", lead);
    await this.start();
    stop.addEventListener("abort", () => this.#recalling?.abort());
    const lane = this.#supervise("logs", "recalls", () => this.#runRecalls(open(precedence.noteProgress)));
    this.#lanes.add(lane);
  }

  /** Drops the recalled records that are waiting for the destination. Those that are still wanted are read again. */
  restartRecalls(): void {
    this.#recalling?.abort();
  }

  /** Sends the records that are gathering now. It gives a promise for each request that this starts. */
  flush(): Promise<void>[] {
    return [...this.#running].flatMap((lane) => lane.flush() ?? []);
  }

  /** It never rejects. */
  async stop(): Promise<void> {
    // The device may stay off for days, so what was only waiting for company is sent first.
    const flushes = this.flush();
    if (flushes.length > 0) await atMost(GRACE_MS, Promise.all(flushes));
    this.#stop.abort();
    await atMost(GRACE_MS, Promise.allSettled(this.#lanes));
    this.#abort.abort();
    await atMost(GRACE_MS, Promise.allSettled(this.#lanes));
    this.budget?.close();
    await closeSink(this.prepared);
  }

  async #waitForClock(): Promise<void> {
    const { holds, stop, log } = this.#destination;
    const mustWait = (): boolean =>
      !stop.aborted && this.#parts.waitsForClock?.(this.prepared.config.waitForClockMs) === true;
    if (!mustWait()) return;
    log.info("holding records until the clock is set, so that their times can be corrected (wait-for-clock)");
    for (const signal of this.signals) holds[signal] = { state: "awaiting-clock", reason: "the clock is not set yet" };
    while (mustWait()) await sleep(CLOCK_POLL_MS, stop);
    for (const signal of this.signals) holds[signal] = undefined;
  }

  #sendHeartbeats(): void {
    const { makeHeartbeat: make, clock } = this.#parts;
    const { sink, config } = this.prepared;
    if (!make || !sink.heartbeats?.length) return;
    const destination = this.#destination;
    const waitsForClock = (): boolean => this.#parts.waitsForClock?.(config.waitForClockMs) === true;
    for (const target of sink.heartbeats)
      this.heartbeats.push(new Heartbeat({ destination, target, make, clock, waitsForClock }));
    destination.letHeartbeatsGoFirst = () => Promise.all(this.heartbeats.map((heartbeat) => heartbeat.goFirst()));
    for (const heartbeat of this.heartbeats) this.#lanes.add(heartbeat.run());
  }

  #sendNotices(): void {
    const { resource, clock } = this.#parts;
    if (!resource || !this.signals.includes("logs")) return;
    const { account } = this.backlog;
    const { holds } = this.#destination;
    const deliveredAtStart = account.entries.tally.delivered;
    const isGettingThrough = (): boolean => {
      if (this.backlog.pending("logs") === 0) return true;
      if (holds.logs) return holds.logs.state === "over-budget" && Boolean(this.prepared.config.budget?.reserve);
      return account.entries.tally.delivered > deliveredAtStart;
    };
    const source = new NoticeSource({ account, isGettingThrough, wallMs: () => clock.wallMs(), resource });
    const batching = { ...this.prepared.config.batching, paceMs: 0, waitMs: 0, gatherMs: 0 };
    void this.#runLane("logs", () => source, batching, this.#destination.isEager ? "urgent" : "usual");
  }

  async #runRecalls(source: Source): Promise<void> {
    const shared = this.#destination;
    const batching = { ...this.prepared.config.batching, paceMs: 0, waitMs: 0, gatherMs: 0 };
    while (!shared.stop.aborted) {
      this.#recalling = new AbortController();
      const stop = this.#recalling.signal;
      // The lane has a `stop` of its own. All else that it reads or writes is shared with the other lanes.
      const destination = new Proxy(shared, { get: (_, key) => (key === "stop" ? stop : Reflect.get(shared, key)) });
      await new Lane(destination, "logs", source, batching, this.#setAside, "recalls").run().catch((error) => {
        if (!stop.aborted) throw error;
      });
      shared.holds.recalls = undefined;
      shared.precedence.noteStanding("recalls", "moving");
    }
  }

  #runLane(signal: Signal, openSource: () => Source, batching: Batching, rank: Rank = "usual"): Promise<void> {
    const lane = this.#supervise(signal, rank, () => {
      const { when } = this.prepared.config;
      const source = when && signal === "logs" ? new SelectingSource(openSource(), selectionBy(when)) : openSource();
      const running = new Lane(this.#destination, signal, source, batching, this.#setAside, rank);
      this.#running.add(running);
      return running.run().finally(() => this.#running.delete(running));
    }).finally(() => this.#lanes.delete(lane));
    this.#lanes.add(lane);
    return lane;
  }

  async #supervise(signal: Signal, rank: Rank, run: () => Promise<void>): Promise<void> {
    const { stop } = this.#destination;
    const restarts = new RetryLoop(this.#destination, signal, () => this.backlog.pending(signal), rank);
    while (!stop.aborted) {
      try {
        return await run();
      } catch (error) {
        if (stop.aborted) return;
        if (this.#parts.patience !== undefined) throw error;
        // The pause rejects when the route is stopped, which the loop's condition then sees.
        await restarts
          .hold({ reason: "delivery failed, and is being started again", detail: messageOf(error) })
          .catch(() => {});
      }
    }
  }
}

function versionOf(path: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return `${ino}:${size}:${ctimeMs}`;
  } catch {
    // The sink itself reports a file that it cannot read.
    return "";
  }
}
