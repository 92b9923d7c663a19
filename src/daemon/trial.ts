// Judges a configuration that `ljd reload --or-revert-after` has put on trial.
import type { Config } from "../config/config.ts";
import { checkSink } from "../delivery/check.ts";
import { closeSink, type PreparedSink } from "../delivery/prepared-sink.ts";
import type { Route } from "../delivery/route.ts";
import type { RouteConfig } from "../delivery/route-config.ts";
import { describeSetback, type Findings } from "../delivery/sink.ts";
import type { Clock } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import type { Progress } from "./saved-config.ts";
import type { SinkStatus, Status } from "./status.ts";

/** The time is saved as spent in this many steps, each before it begins, so a box that keeps rebooting runs out too. */
const STEPS = 10;
const CHECK_LIMIT_MS = 10_000;

/** Those of `sinks` that `other` lacks, or has with different options. */
export function sinksUnlike({ sinks }: Config, other: Config): RouteConfig[] {
  return sinks.filter(
    ({ name, written }) => !other.sinks.some((each) => each.name === name && each.written === written),
  );
}

/** A change that only removes sinks relies on those that are left. */
function sinksToProve(candidate: Config, earlier: Config): RouteConfig[] {
  const changed = sinksUnlike(candidate, earlier);
  return changed.length === 0 && sinksUnlike(earlier, candidate).length > 0 ? candidate.sinks : changed;
}

export class Trial {
  readonly candidate: Config;
  readonly earlier: Config;
  readonly withinMs: number;
  readonly #clock: Clock;
  readonly #deadlineMs: number;
  #waiting: Progress["waiting"];

  /** `resumed` is what an earlier run saved of this trial. */
  constructor(candidate: Config, earlier: Config, withinMs: number, clock: Clock, resumed?: Progress) {
    this.candidate = candidate;
    this.earlier = earlier;
    this.withinMs = withinMs;
    this.#clock = clock;
    const isSameBoot = resumed?.bootId === `${clock.bootId}`;
    this.#deadlineMs = isSameBoot ? resumed.deadlineUptimeMs : clock.uptimeMs() + (resumed?.leftMs ?? withinMs);
    const unknown = { delivered: -1, skipped: -1 };
    this.#waiting = resumed?.waiting ?? sinksToProve(candidate, earlier).map(({ name }) => ({ name, ...unknown }));
  }

  get leftMs(): number {
    return Math.max(0, this.#deadlineMs - this.#clock.uptimeMs());
  }

  get waitingFor(): string[] {
    return this.#waiting.map(({ name }) => name);
  }

  get hasPassed(): boolean {
    return this.#waiting.length === 0 && !this.#removesEverySink;
  }

  get progress(): Progress {
    const stepMs = this.withinMs / STEPS;
    return {
      leftMs: Math.max(0, Math.ceil(this.leftMs / stepMs) - 1) * stepMs,
      bootId: `${this.#clock.bootId}`,
      deadlineUptimeMs: this.#deadlineMs,
      waiting: this.#waiting,
    };
  }

  get #removesEverySink(): boolean {
    return this.candidate.sinks.length === 0 && !this.candidate.replay?.drain && this.earlier.sinks.length > 0;
  }

  /** Call it as soon as the candidate runs, since the first call takes the counts that later ones compare with. */
  observe({ sinks }: Status, before?: Status): void {
    this.#waiting = this.#waiting.flatMap((start) => {
      const { name } = start;
      const now = sinks.find((sink) => sink.name === name);
      if (!now) return [start];
      // A sink may skip its whole backlog at once, so that count is taken from before the change.
      const { skipped } = before?.sinks.find((sink) => sink.name === name) ?? now;
      if (start.delivered < 0) return [{ name, delivered: now.delivered, skipped }];
      return now.delivered > start.delivered ? [] : [start];
    });
  }

  /** For when the time is up. Undefined if the sinks that have not delivered are only idle. */
  async objection(status: Status, routes: ReadonlyMap<string, Route>): Promise<string | undefined> {
    if (this.#removesEverySink) return "it leaves no sink";
    const objections = await Promise.all(
      this.#waiting.map(async ({ name, skipped }) => {
        const [sink, route] = [status.sinks.find((each) => each.name === name), routes.get(name)];
        const reason = sink && route ? await this.#objectionTo(sink, route.prepared, skipped) : "it is not running";
        return reason ? [`sink "${name}" delivered nothing: ${reason}`] : [];
      }),
    );
    return objections.flat().join("; ") || undefined;
  }

  async #objectionTo(sink: SinkStatus, prepared: PreparedSink, skippedBefore: number): Promise<string | undefined> {
    if (sink.state !== "ok") return sink.lastError ?? sink.state;
    if (sink.pending > 0) return "its destination has not answered";
    const { address, selection } = prepared.config.destination;
    const { sinks } = this.earlier;
    const before =
      sinks.find(({ name }) => name === sink.name) ?? sinks.find(({ destination }) => destination.address === address);
    const selectsAnew = before && before.destination.selection !== selection;
    if (selectsAnew && sink.skipped > skippedBefore) return "its new when or signals skipped every record";
    return problemWithDestination(prepared);
  }
}

/** Tries it as `ljd check --connect` does. It shares the running sink's `traffic`, so its bytes are counted there. */
async function problemWithDestination({ config, traffic, log }: PreparedSink): Promise<string | undefined> {
  let isVerified = false;
  let failure: string | undefined;
  const findings: Findings = {
    verified() {
      isVerified = true;
    },
    unverified() {},
    failed(setback) {
      failure ??= describeSetback(setback);
    },
  };
  try {
    const sink = await config.create({ log, traffic, streamId: 0n });
    await checkSink(sink, findings, AbortSignal.timeout(CHECK_LIMIT_MS));
    await closeSink({ config, sink, traffic, log });
  } catch (error) {
    failure ??= messageOf(error);
  }
  return failure ?? (isVerified ? undefined : "it had nothing to send, and its destination cannot be checked");
}
