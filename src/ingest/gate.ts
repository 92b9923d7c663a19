import { monotonicMs } from "../system/clock.ts";
import { removeFrom } from "../system/lists.ts";
import { Refusal } from "./refusal.ts";

const SWEEP_MS = 250;

/** While others wait, a client that has been silent this long in the middle of a request loses its place. */
const SILENCE_WHEN_BUSY_MS = 1000;

/** The clients of one listener. */
export interface Clients {
  readonly max: number;
  readonly stallMs: number;
  active: number;
}

/** A place for one request. Whoever gets one must `leave`. */
export class Ticket {
  readonly clients: Clients;
  bytes: number;
  /** Set while the request is still coming in. */
  onStall: ((refusal: Refusal) => void) | undefined;
  silentSweeps = 0;
  /** A sender that gets no answer would lose data by being cut off, so it is not hurried. */
  canRetry = true;
  readonly #release: (ticket: Ticket, bytes: number, leaves: boolean) => void;

  constructor(clients: Clients, bytes: number, release: (ticket: Ticket, bytes: number, leaves: boolean) => void) {
    this.clients = clients;
    this.bytes = bytes;
    this.#release = release;
  }

  /** The request is all here, and takes only this much. */
  shrinkTo(bytes: number): void {
    if (bytes < this.bytes) this.#release(this, this.bytes - bytes, false);
  }

  leave(): void {
    this.#release(this, this.bytes, true);
  }
}

interface Waiter {
  ticket: Ticket;
  deadline: number;
  admit(ticket: Ticket): void;
  refuse(refusal: Refusal): void;
  onNoPlace(): void;
}

/**
 * The one bound on the bytes in flight, and each listener's bound on its clients. A request claims all that it may
 * need before it is read, so requests that are half read can never block each other.
 */
export class Gate {
  readonly #maxBytes: number;
  readonly #inside: Ticket[] = [];
  #waiting: Waiter[] = [];
  #bytes = 0;
  #sweeper: NodeJS.Timeout | undefined;
  /** The places of stalled clients go to the newest waiters, since older ones may be of the same stalled crowd. */
  #newestFirst = false;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Rejects with a `Refusal` if there is no place within `patienceMs`. */
  enter(clients: Clients, bytes: number, patienceMs: number, onNoPlace: () => void): Promise<Ticket> {
    const ticket = new Ticket(clients, bytes, this.#release);
    ticket.canRetry = patienceMs < Number.POSITIVE_INFINITY;
    this.#sweeper ??= setInterval(() => this.#sweep(), SWEEP_MS).unref();
    if (this.#waiting.length === 0 && this.#tryAdmit(ticket)) return Promise.resolve(ticket);
    return new Promise((admit, refuse) => {
      this.#waiting.push({ ticket, deadline: monotonicMs() + patienceMs, admit, refuse, onNoPlace });
      this.#admitWaiting();
    });
  }

  #tryAdmit(ticket: Ticket): boolean {
    if (ticket.clients.active >= ticket.clients.max || !this.#hasBytesFor(ticket)) return false;
    ticket.clients.active++;
    this.#bytes += ticket.bytes;
    this.#inside.push(ticket);
    return true;
  }

  #hasBytesFor(ticket: Ticket): boolean {
    return this.#bytes === 0 || this.#bytes + ticket.bytes <= this.#maxBytes;
  }

  readonly #release = (ticket: Ticket, bytes: number, leaves: boolean): void => {
    ticket.bytes -= bytes;
    this.#bytes -= bytes;
    if (leaves && removeFrom(this.#inside, ticket)) ticket.clients.active--;
    if (this.#waiting.length > 0) this.#admitWaiting();
  };

  #admitWaiting(): void {
    const admitted = new Set<Waiter>();
    for (const waiter of this.#newestFirst ? this.#waiting.toReversed() : this.#waiting) {
      // Small requests must not starve a large one.
      if (!this.#hasBytesFor(waiter.ticket)) break;
      if (!this.#tryAdmit(waiter.ticket)) continue;
      admitted.add(waiter);
      waiter.admit(waiter.ticket);
    }
    if (admitted.size > 0) this.#waiting = this.#waiting.filter((waiter) => !admitted.has(waiter));
  }

  #sweep(): void {
    this.#newestFirst = false;
    const shortOfBytes = this.#waiting.some(({ ticket }) => !this.#hasBytesFor(ticket));
    for (const ticket of [...this.#inside]) {
      if (!ticket.onStall) continue;
      const silentMs = ticket.silentSweeps++ * SWEEP_MS;
      const inTheWay = shortOfBytes || this.#waiting.some((waiter) => waiter.ticket.clients === ticket.clients);
      if (silentMs < ticket.clients.stallMs && !(ticket.canRetry && inTheWay && silentMs >= SILENCE_WHEN_BUSY_MS))
        continue;
      this.#newestFirst = true;
      ticket.onStall(new Refusal("stalled", `the request stopped coming for ${silentMs} ms`));
    }

    const now = monotonicMs();
    for (const { ticket, refuse, onNoPlace } of this.#waiting.filter(({ deadline }) => deadline <= now)) {
      const { active, max } = ticket.clients;
      onNoPlace();
      refuse(new Refusal("unavailable", active >= max ? `already serving ${max} clients` : "too many bytes in flight"));
    }
    this.#waiting = this.#waiting.filter(({ deadline }) => deadline > now);
    this.#admitWaiting();
    if (this.#inside.length > 0 || this.#waiting.length > 0) return;
    clearInterval(this.#sweeper);
    this.#sweeper = undefined;
  }
}
