import { withResourceDefaults } from "../otlp/resource.ts";
import { type Summary, summarize } from "../otlp/walk.ts";
import { type RecordType, signalOf } from "../store/record.ts";
import { type Store, StoreFull } from "../store/store.ts";
import { Malformed } from "../system/bytes.ts";
import { type Clock, nanosecondsOf } from "../system/clock.ts";
import { codeOf } from "../system/errors.ts";
import type { Clients, Gate, Ticket } from "./gate.ts";
import type { Limits } from "./limits.ts";
import { Refusal, tooLarge } from "./refusal.ts";

/** How long a request waits for a place. Long enough to outlast a stalled client that has one. */
const PATIENCE_MS = 2000;

/** What every input shares. */
export interface Admission {
  store: Store;
  gate: Gate;
  clock: Clock;
  /** Attributes for every resource that lacks them. */
  resource: Map<string, string>;
}

/** One input's way into the store. Everything that is stored passes through here. */
export class Intake {
  readonly limits: Limits;
  readonly #name: string;
  readonly #admission: Admission;
  readonly #clients: Clients;

  constructor(name: string, limits: Limits, admission: Admission) {
    this.limits = limits;
    this.#name = name;
    this.#admission = admission;
    this.#clients = { max: limits.maxClients, stallMs: limits.stallTimeoutMs, active: 0 };
  }

  get maxBytes(): number {
    return Math.min(this.limits.maxBatchBytes, this.#admission.store.maxRecordBytes);
  }

  /** Claims a place for a request of up to `bytes`, before it is read. Rejects with a `Refusal`. */
  enter(bytes: number): Promise<Ticket> {
    return this.#admission.gate.enter(this.#clients, bytes, PATIENCE_MS);
  }

  /** Resolves once the OTLP request is stored, and so may be acknowledged. Rejects with a `Refusal`. */
  async submit(type: RecordType, request: Buffer, remote: boolean): Promise<void> {
    const { store, clock, resource } = this.#admission;
    if (request.length > this.maxBytes) throw tooLarge(this.maxBytes);
    const { items, time, severity } = validated(type, request);
    if (items === 0) return;
    const payload = resource.size > 0 ? withResourceDefaults(request, resource, store.maxRecordBytes) : request;
    if (!payload) throw tooLarge(store.maxRecordBytes);

    const arrival = {
      input: this.#name,
      remote,
      bootId: clock.bootId,
      uptimeMs: clock.uptimeMs(),
      wallMs: clock.wallMs(),
    };
    try {
      await store.append({ type, time: time || nanosecondsOf(arrival.wallMs), payload, items, severity, arrival });
    } catch (error) {
      // The store has logged the details, whose paths are no business of a sender's.
      const why =
        error instanceof StoreFull ? error.message : `the store is failing (${codeOf(error) ?? "see its log"})`;
      throw new Refusal("unavailable", why);
    }
  }
}

function validated(type: RecordType, request: Buffer): Summary {
  try {
    return summarize(signalOf(type), request);
  } catch (error) {
    throw error instanceof Malformed
      ? new Refusal("malformed", `not an OTLP ${type} request: ${error.message}`)
      : error;
  }
}
