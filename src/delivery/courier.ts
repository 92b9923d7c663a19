import { type BySignal, ITEM_NOUN, type Signal } from "../otlp/signal.ts";
import { payloadBytes } from "../store/record.ts";
import { monotonicMs } from "../system/clock.ts";
import { Failure } from "../system/errors.ts";
import type { Trouble } from "../system/log.ts";
import { counted } from "../system/text.ts";
import { type Places, sleep } from "../system/waiting.ts";
import type { Part } from "./items.ts";
import { RequestSize } from "./request-size.ts";
import {
  attempt,
  type BadData,
  DELIVERED,
  type Delivered,
  delayIn,
  describeSetback,
  isDelay,
  type Mixed,
  type Outcome,
  type Setback,
  type Sink,
} from "./sink.ts";

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 30_000;

/** A destination that asks for a longer pause is asked again after this. */
const LONGEST_PAUSE_MS = 3_600_000;

/** What the lanes of one sink share. */
export interface Destination {
  sink: Sink;
  /** A bridge has a lane for each appliance, which must not all send, or all complain, at once. */
  requests: Places;
  troubles: BySignal<Trouble>;
  rejections: BySignal<Trouble>;
  /** No request is begun after this. */
  stop: AbortSignal;
  /** A request under way is given up on this. */
  abort: AbortSignal;
  maxBytes: number;
  /** Setbacks in a row after which to give up, for a command that must end. */
  patience: number;
  pausedUntil: number;
}

/** An outcome that sending the same batch again would not change. */
export type Answer = Delivered | BadData | Mixed | { kind: "timed-out" };

/** Gets one signal's batches answered: it retries, backs off, and says when the destination's state changes. */
export class Courier {
  readonly size: RequestSize;
  readonly #destination: Destination;
  readonly #signal: Signal;
  readonly #pending: () => number | undefined;
  readonly #trouble: Trouble;
  readonly #rejections: Trouble;
  #setbacks = 0;

  constructor(destination: Destination, signal: Signal, pending: () => number | undefined) {
    this.size = new RequestSize(destination.maxBytes);
    this.#destination = destination;
    this.#signal = signal;
    this.#pending = pending;
    this.#trouble = destination.troubles[signal];
    this.#rejections = destination.rejections[signal];
  }

  /** Throws when it is told to stop, or runs out of patience. */
  async send(records: Part[]): Promise<Answer> {
    const destination = this.#destination;
    const bytes = payloadBytes(records);
    for (;;) {
      const { outcome, elapsedMs } = await destination.requests.run(() => this.#attempt(records));

      if (outcome.kind === "timed-out" || (outcome.kind === "bad-data" && outcome.tooLarge)) this.size.tooMuch(bytes);
      else if (!isDelay(outcome)) this.size.answered(bytes, elapsedMs);
      if (outcome.kind === "delivered") this.#noteDelivered(outcome);
      if (outcome.kind === "mixed") this.#noteMixed(outcome);
      if (!isDelay(outcome)) return outcome;

      await this.hold(outcome);
      if (outcome.kind === "timed-out") return { kind: "timed-out" };
    }
  }

  /** Says why the records are held, if that is news, and backs off. */
  async hold(setback: Setback, leastMs = 0): Promise<void> {
    this.#destination.stop.throwIfAborted();
    if (++this.#setbacks >= this.#destination.patience) throw new Failure(describeSetback(setback));
    const pending = this.#pending();
    const held = pending === undefined ? this.#signal : counted(pending, ITEM_NOUN[this.#signal]);
    this.#trouble.report(setback.reason, `${describeSetback(setback)}; holding ${held}`);
    const backoffMs = Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (this.#setbacks - 1));
    // Jitter keeps a fleet that lost its collector together from coming back together.
    await this.#sleep(Math.max(leastMs, backoffMs) * (0.5 + Math.random() / 2));
  }

  /** Inside a place, so that a lane which had to wait for one still heeds a pause that began meanwhile. */
  async #attempt(records: Part[]): Promise<{ outcome: Outcome; elapsedMs: number }> {
    const destination = this.#destination;
    while (destination.pausedUntil > monotonicMs()) await this.#sleep(destination.pausedUntil - monotonicMs());
    destination.stop.throwIfAborted();
    const startedAt = monotonicMs();
    const outcome = await attempt(destination.sink, { signal: this.#signal, records }, destination.abort);
    const pauseMs = Math.min(delayIn(outcome)?.afterMs ?? 0, LONGEST_PAUSE_MS);
    destination.pausedUntil = Math.max(destination.pausedUntil, monotonicMs() + pauseMs);
    return { outcome, elapsedMs: monotonicMs() - startedAt };
  }

  #noteMixed(outcome: Mixed): void {
    if (delayIn(outcome)) this.#setbacks = 0;
    else this.#noteDelivered(DELIVERED);
    const skipped = outcome.items.find((item) => item?.kind === "skipped");
    if (skipped) this.#rejections.report(skipped.reason, `skipping events: ${describeSetback(skipped)}`);
  }

  #noteDelivered({ rejected }: Delivered): void {
    this.#setbacks = 0;
    this.#trouble.clear(`delivering ${this.#signal} again`);
    if (!rejected) return;
    const what = counted(rejected.rejected, this.#signal === "metrics" ? "data point" : ITEM_NOUN[this.#signal]);
    // The wording often differs only in its numbers, and then it is the same state.
    const cause = rejected.message.replace(/\d+/g, "");
    this.#rejections.report(
      cause,
      `the destination rejected ${what} for good: ${rejected.message || "no reason given"}`,
    );
  }

  async #sleep(milliseconds: number): Promise<void> {
    await sleep(milliseconds, this.#destination.stop);
    this.#destination.stop.throwIfAborted();
  }
}
