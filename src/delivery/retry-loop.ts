import { ITEM_NOUN, type Signal } from "../otlp/signal.ts";
import { itemCount, payloadBytes } from "../store/record.ts";
import { TooLarge } from "../system/bytes.ts";
import { monotonicMs } from "../system/clock.ts";
import { Failure } from "../system/errors.ts";
import { noteGarbage } from "../system/garbage.ts";
import { Trouble } from "../system/log.ts";
import { counted } from "../system/text.ts";
import { sleep } from "../system/waiting.ts";
import { Backoff } from "./backoff.ts";
import type { Budget } from "./budget.ts";
import type { Cargo, Destination, Hold } from "./destination.ts";
import type { Part } from "./items.ts";
import { reportLeftOut } from "./left-out.ts";
import type { Rank } from "./precedence.ts";
import { RequestSize } from "./request-size.ts";
import { type Pausing, RetryPause } from "./retry-pause.ts";
import {
  attempt,
  type BadData,
  type Delay,
  type Delivered,
  delayIn,
  describeSetback,
  isDelay,
  type Mixed,
  type Outcome,
  type Setback,
  triedIn,
} from "./sink.ts";

/** A destination that asks for a longer pause is asked again after this. */
const LONGEST_PAUSE_MS = 3_600_000;
/** A used-up quota is checked this often. One long timer would not do, since the clock may step. */
const QUOTA_POLL_MS = 5000;
/** While the link is down, a sink that can check for its return at no cost does so this often. */
const LINK_POLL_MS = 500;

/** A larger request that keeps failing gives way to a probe, which is a request of only its first item. */
const PROBE_BYTES = 1024;
/** Trouble that is expected to pass gets this many whole requests first. */
const TRIES_BEFORE_PROBE = 3;
/** What a request adds to its records on the wire: TCP's own packets, and at most this for headers and handshakes. */
const OVERHEAD_BYTES = { packets: 300, most: 4096 };

/** The source has taken its records back before they were sent. */
export class Withdrawn extends Error {}

/** The request timed out, or would be too large once its times are repaired. */
interface TooMany {
  kind: "too-many";
  tried?: number;
}

/** The request keeps failing, so its first item is to be sent alone until one is accepted. */
interface ProbeFirst {
  kind: "probe-first";
}

/** What became of a batch, once there is no point in sending the same one again. */
export type Answer = Delivered | BadData | Mixed | TooMany | ProbeFirst;

/**
 * Sends one signal's batches until each gets a final answer. It backs off, and logs when the destination's state
 * changes.
 */
export class RetryLoop {
  /** How many requests it has made. */
  attempts = 0;
  readonly #size: RequestSize;
  readonly #destination: Destination;
  readonly #signal: Signal;
  readonly #rank: Rank;
  readonly #cargo: Cargo;
  readonly #trouble: Trouble;
  readonly #pending: () => number | undefined;
  readonly #backoff = new Backoff();
  readonly #pause: RetryPause;
  /** What has been sent in vain since the last pause. */
  #wastedBytes = 0;
  /**
   * Under a rate limit, a probe can use up the very request that the batch was waiting for. So each probe that does not
   * clear the way doubles the tries that the batch gets before the next.
   */
  #extraTries = 0;

  constructor(destination: Destination, signal: Signal, pending: () => number | undefined, rank: Rank) {
    this.#size = new RequestSize(destination.maxBytes);
    this.#destination = destination;
    this.#pause = new RetryPause(destination);
    this.#signal = signal;
    this.#pending = pending;
    this.#rank = rank;
    this.#cargo = rank === "usual" ? signal : rank === "urgent" ? `urgent ${signal}` : rank;
    this.#trouble = destination.troubles[this.#cargo] ?? new Trouble(destination.log);
    destination.troubles[this.#cargo] = this.#trouble;
  }

  /** The most bytes of records to put in the next request. */
  get maxBytes(): number {
    return Math.min(
      this.#size.bytes,
      this.#destination.budget?.requestBytes(this.#usesReserve) ?? Number.POSITIVE_INFINITY,
    );
  }

  /** The bytes of records that the quota has room for. Even a single stored record is split if it is larger. */
  get quotaBytes(): number {
    return this.#destination.budget?.quotaBytes(this.#usesReserve) ?? Number.POSITIVE_INFINITY;
  }

  get #usesReserve(): boolean {
    return this.#rank !== "usual" && this.#rank !== "recalls";
  }

  /**
   * Throws when it is told to stop, or runs out of patience. After each wait, as long as nothing was sent, it calls
   * `withdraw`, and throws `Withdrawn` if that gives true.
   */
  async send(records: Part[], withdraw?: () => boolean | undefined): Promise<Answer> {
    const { precedence, isEager, traffic, gate } = this.#destination;
    const requests = this.#destination.requests[this.#signal];
    const [offeredItems, offeredBytes] = [itemCount(records), payloadBytes(records)];
    for (let [costlyTries, hasWaited] = [0, false]; ; hasWaited = true) {
      const wasHeld = await this.#waitForTurn(offeredBytes);
      if ((wasHeld || hasWaited) && costlyTries === 0 && withdraw?.()) throw new Withdrawn();
      await this.#destination.letHeartbeatsGoFirst?.();
      const attempted = await requests.run(() => this.#attempt(records, offeredBytes));
      if (!attempted) continue;
      const { outcome, elapsedMs } = attempted;
      if (!outcome) return { kind: "too-many" };
      const tried = triedIn(outcome) ?? offeredItems;
      const bytes = Math.ceil((offeredBytes * tried) / offeredItems);
      this.#count(outcome, tried, bytes, elapsedMs);
      if (outcome.kind === "timed-out" || (outcome.kind === "bad-data" && outcome.tooLarge)) this.#size.tooMuch(bytes);
      else if (!isDelay(outcome)) this.#size.answered(bytes, elapsedMs);

      if (outcome.kind === "delivered" || outcome.kind === "mixed") this.#noteAccepted(outcome, records, tried);
      if (outcome.kind === "bad-data") precedence.noteStanding(this.#rank, "refused");
      if (!isDelay(outcome)) return outcome;
      // While the link is down, a try sends nothing. The batch then stays whole, and leaves as soon as it can.
      if (this.#wastedBytes > 0 || outcome.kind === "needs-operator") costlyTries++;
      await this.hold(
        outcome,
        isEager && traffic.probe && !gate.closure ? { hasNews: traffic.probe, pollMs: LINK_POLL_MS } : {},
      );
      if (outcome.kind === "timed-out") return { kind: "too-many", tried };
      const triesAllowed = (outcome.kind === "needs-operator" ? 1 : TRIES_BEFORE_PROBE) + this.#extraTries;
      if (costlyTries >= triesAllowed && offeredItems > 1 && offeredBytes > PROBE_BYTES) {
        this.#extraTries = 2 * this.#extraTries + 1;
        return { kind: "probe-first" };
      }
    }
  }

  /** Logs why the records are held, if the reason is new, and backs off. A setback without a kind needs the operator. */
  async hold(setback: Setback & { kind?: (Delay | BadData)["kind"] }, pausing: Pausing = {}): Promise<void> {
    const { stop, patience, holds, precedence } = this.#destination;
    stop.throwIfAborted();
    if (this.#backoff.failures + 1 >= patience) throw new Failure(describeSetback(setback));
    const { kind, reason, detail } = setback;
    const isLasting = kind !== "try-later" && kind !== "timed-out";
    this.#report({ state: isLasting ? "needs-operator" : "retrying", reason, detail });
    const hasSent = this.#wastedBytes > 0 || isLasting;
    precedence.noteStanding(this.#rank, !kind || kind === "bad-data" ? "refused" : hasSent ? "failing" : "unreachable");
    // The signals that are held share one allowance of wasted bytes.
    const wastedBytes = this.#wastedBytes * Object.values(holds).filter(Boolean).length;
    this.#wastedBytes = 0;
    await this.#pause.wait(this.#backoff.next(isLasting, wastedBytes, pausing.leastMs ?? 0), pausing);
  }

  /** Call when whatever held the records has passed. */
  noteMoving(): void {
    const { holds, precedence, backoffs } = this.#destination;
    // The cause may well have held the other signals too.
    if (this.#backoff.failures > 0) backoffs.wake();
    this.#backoff.reset();
    holds[this.#cargo] = undefined;
    this.#trouble.clear(`delivering ${this.#cargo} again`);
    precedence.noteStanding(this.#rank, "moving");
  }

  /** Throws when it is told to stop. */
  async sleep(milliseconds: number): Promise<void> {
    await sleep(milliseconds, this.#destination.stop);
    this.#destination.stop.throwIfAborted();
  }

  #report(hold: Hold): void {
    const pending = this.#pending();
    const held = pending === undefined ? this.#cargo : counted(pending, ITEM_NOUN[this.#signal]);
    const before = this.#destination.holds[this.#cargo];
    const hidesNothing = hold.state === "needs-operator" || !before;
    const earlier = hidesNothing ? undefined : before.state === "needs-operator" ? before : before.earlier;
    this.#destination.holds[this.#cargo] = { ...hold, earlier };
    this.#trouble.report(hold.reason, `${describeSetback(hold)}; holding ${held}`);
  }

  /**
   * This runs inside the semaphore, where no lane may wait for long. There is no outcome if the records are too many,
   * and no result at all if the sink has been held since the lane's turn came.
   */
  async #attempt(records: Part[], bytes: number): Promise<{ outcome?: Outcome; elapsedMs: number } | undefined> {
    const destination = this.#destination;
    const { sink, budget, activity, traffic, gate, maxBytes } = destination;
    if (!gate.isOpen() || destination.pausedUntil > monotonicMs() || this.#reasonToWait(bytes)) return undefined;
    const settle = budget && (await this.#payFor(bytes, budget));
    destination.stop.throwIfAborted();

    const [startedAt, sentBefore] = [monotonicMs(), traffic.sent];
    const repaired = this.#repaired(records, bytes);
    activity.bytesUnderWay += bytes;
    const batch = repaired && { signal: this.#signal, records: repaired, maxBytes };
    const outcome = batch && (await gate.pass((abort) => attempt(sink, batch, abort)));
    activity.bytesUnderWay -= bytes;
    settle?.();
    // A text sink renders up to `maxBytes`, however small the records are.
    noteGarbage(maxBytes);
    if (!outcome) return batch ? undefined : { elapsedMs: 0 };
    // The count also has what other lanes sent meanwhile, hence the limit.
    const sent = Math.min(traffic.sent - sentBefore, bytes + OVERHEAD_BYTES.most);
    if (sent > 0) this.#wastedBytes += sent + OVERHEAD_BYTES.packets;
    const pauseMs = Math.min(delayIn(outcome)?.afterMs ?? 0, LONGEST_PAUSE_MS);
    destination.pausedUntil = Math.max(destination.pausedUntil, monotonicMs() + pauseMs);
    return { outcome, elapsedMs: monotonicMs() - startedAt };
  }

  async #untilGateOpens(): Promise<void> {
    const { gate, stop, patience } = this.#destination;
    if (gate.closure && Number.isFinite(patience)) throw new Failure(gate.closure.reason);
    await gate.untilOpen(stop);
    // The failures so far were on another link, or long ago.
    this.#backoff.reset();
  }

  /**
   * The records with their times corrected, or undefined if they would outgrow a request. A single item always fits.
   */
  #repaired(records: Part[], bytes: number): Part[] | undefined {
    const { repair, maxBytes } = this.#destination;
    try {
      return repair?.(records, itemCount(records) > 1 ? Math.max(bytes, maxBytes) : undefined) ?? records;
    } catch (error) {
      if (error instanceof TooLarge) return undefined;
      throw error;
    }
  }

  #reasonToWait(bytes: number): string | undefined {
    return this.#destination.budget?.reasonToWait(bytes, this.#usesReserve);
  }

  /** Waits until the sink may send, and for the lanes that go first. Returns whether the sink was held. */
  async #waitForTurn(bytes: number): Promise<boolean> {
    const destination = this.#destination;
    const { precedence, gate, stop, account } = destination;
    for (let wasHeld = false; ; wasHeld = true) {
      await precedence.waitForTurn(this.#rank, this.#signal, stop);
      stop.throwIfAborted();
      const [isOpen, pauseMs] = [gate.isOpen(), destination.pausedUntil - monotonicMs()];
      const reason = this.#reasonToWait(bytes);
      if (isOpen && pauseMs <= 0 && !reason) return wasHeld;
      precedence.noteStanding(this.#rank, "unreachable");
      if (!isOpen) await this.#untilGateOpens();
      else if (!reason) await this.sleep(pauseMs);
      else {
        this.#report({ state: "over-budget", reason });
        // A notice may still go, out of the reserve.
        if (!wasHeld) account.noticeWakeup.wake();
        await this.sleep(QUOTA_POLL_MS);
      }
    }
  }

  async #payFor(bytes: number, budget: Budget): Promise<() => void> {
    const { waitMs, settle } = await budget.pay(bytes);
    if (waitMs > 0) await this.sleep(waitMs);
    return settle;
  }

  #count(outcome: Outcome, items: number, bytes: number, elapsedMs: number): void {
    const wentWell = outcome.kind === "mixed" && outcome.items.every((item) => item?.kind === "delivered");
    const kind = wentWell ? "delivered" : outcome.kind;
    const { activity, log } = this.#destination;
    const why = this.#backoff.failures > 0 ? "retry" : bytes >= this.#size.bytes / 2 ? "size" : "timer";
    this.attempts++;
    activity.countRequest({ why, outcome: kind, items, bytes, elapsedMs });
    log.debug?.(`sent ${counted(items, ITEM_NOUN[this.#signal])} in ${Math.round(elapsedMs)} ms: ${kind}`);
  }

  #noteAccepted(outcome: Delivered | Mixed, records: Part[], items: number): void {
    this.#wastedBytes = 0;
    if (items > 1) this.#extraTries = Math.max(0, this.#extraTries - 1);
    if (delayIn(outcome)) this.#backoff.reset();
    else this.noteMoving();
    reportLeftOut(this.#destination, this.#signal, outcome, records);
  }
}
