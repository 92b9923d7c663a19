import { setMaxListeners } from "node:events";
import type { Condition } from "../event/condition.ts";
import { bySignal, type Signal } from "../otlp/signal.ts";
import { type Log, Trouble } from "../system/log.ts";
import { atMost, Places } from "../system/waiting.ts";
import type { Destination } from "./courier.ts";
import { type Batching, Lane } from "./lane.ts";
import { SelectingSource } from "./selecting-source.ts";
import type { SetAside } from "./sieve.ts";
import type { Sink } from "./sink.ts";
import type { Source } from "./source.ts";

/** On shutdown, a request under way gets this long. Its answer saves sending it again. */
const GRACE_MS = 1000;

const MAX_REQUESTS = 8;

export interface DeliveryOptions extends Batching {
  maxBytes: number;
  setAside: SetAside;
  log: Log;
  /** Only log records for which it holds are sent, and no other signal. */
  when?: Condition;
  /** Setbacks in a row after which to give up. A daemon never does. */
  patience?: number;
}

/** Delivery to one sink: a lane for each signal, so that one which is refused holds up no other. */
export class Delivery {
  readonly #destination: Destination;
  readonly #options: DeliveryOptions;
  readonly #stop = new AbortController();
  readonly #abort = new AbortController();
  readonly #lanes = new Set<Promise<void>>();

  constructor(sink: Sink, options: DeliveryOptions) {
    const { log, maxBytes, patience = Number.POSITIVE_INFINITY } = options;
    const [stop, abort] = [this.#stop.signal, this.#abort.signal];
    setMaxListeners(0, stop, abort);
    const [troubles, rejections] = [bySignal(() => new Trouble(log)), bySignal(() => new Trouble(log))];
    const requests = new Places(MAX_REQUESTS);
    this.#destination = { sink, requests, troubles, rejections, stop, abort, maxBytes, patience, pausedUntil: 0 };
    this.#options = options;
  }

  get signals(): Signal[] {
    return [...new Set(this.#destination.sink.signals)].filter((signal) => signal === "logs" || !this.#options.when);
  }

  /** Resolves when every source has ended, or delivery is stopped. It rejects if a lane ran out of patience. */
  async run(sourceOf: (signal: Signal) => Source): Promise<void> {
    const { when } = this.#options;
    const lanes = this.signals.map((signal) =>
      this.#runLane(signal, when ? new SelectingSource(sourceOf(signal), when) : sourceOf(signal)),
    );
    await Promise.allSettled(lanes);
    await Promise.all(lanes);
  }

  async #runLane(signal: Signal, source: Source): Promise<void> {
    const lane = new Lane(this.#destination, signal, source, this.#options, this.#options.setAside).run();
    this.#lanes.add(lane);
    try {
      await lane;
    } catch (error) {
      if (error !== this.#stop.signal.reason) throw error;
    } finally {
      this.#lanes.delete(lane);
    }
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    await atMost(GRACE_MS, Promise.allSettled(this.#lanes));
    this.#abort.abort();
    await atMost(GRACE_MS, Promise.allSettled(this.#lanes));
    await this.#destination.sink.close();
  }
}
