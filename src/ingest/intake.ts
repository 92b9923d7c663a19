import type { Event } from "../event/event.ts";
import { decodeLogs } from "../otlp/decode-logs.ts";
import { withResourceDefaults } from "../otlp/resource.ts";
import type { Summary } from "../otlp/summary.ts";
import { summarize } from "../otlp/walk.ts";
import { itemCount, type NewRecord, type RecordType, signalOf } from "../store/record.ts";
import { type Store, StoreFull } from "../store/store.ts";
import { Malformed } from "../system/bytes.ts";
import { type Clock, nanosecondsOf } from "../system/clock.ts";
import { codeOf } from "../system/errors.ts";
import { inSlices } from "../system/lists.ts";
import { nextTurn, sleep } from "../system/waiting.ts";
import { EventPacker } from "./event-packer.ts";
import type { Filters } from "./filters.ts";
import type { Clients, Gate, Ticket } from "./gate.ts";
import type { InputAccount } from "./input-account.ts";
import type { Leftovers } from "./leftovers.ts";
import type { Limits } from "./limits.ts";
import type { OverloadReport, RateLimit } from "./overload.ts";
import { Refusal } from "./refusal.ts";

/** How long a request waits for a place. Long enough to outlast a stalled client that has one. */
const PATIENCE_MS = 2000;

/** A paused stream tries the store again after the first of these, and backs off to the second. */
const RETRY_MS = { first: 10, longest: 1000 };

/** Events take far more memory than their records do, so a large request is packed as it is read. */
const EVENTS_AT_ONCE = 1000;

export interface IntakeParts {
  account: InputAccount;
  filters: Filters;
  store: Store;
  clock: Clock;
  gate: Gate;
  leftovers: Leftovers;
}

/** What a reload may change under a running input. */
export interface IntakeSettings {
  limits: Limits;
  resource: Map<string, string>;
  rate: RateLimit;
  report: OverloadReport;
}

/** How the rate limit treats a stream's records. */
export type Pacing = "always" | "unless-severe" | "never";

/** One input's way into the store. Everything that is stored passes through here. */
export class Intake {
  settings: IntakeSettings;
  readonly account: InputAccount;
  readonly clock: Clock;
  readonly #parts: IntakeParts;
  readonly #clients: Clients = { max: 0, stallMs: 0, active: 0 };

  constructor(parts: IntakeParts, settings: IntakeSettings) {
    this.settings = settings;
    this.account = parts.account;
    this.clock = parts.clock;
    this.#parts = parts;
  }

  get limits(): Limits {
    return this.settings.limits;
  }

  get maxBytes(): number {
    return Math.min(this.limits.maxBatchBytes, this.#parts.store.maxRecordBytes);
  }

  /** Claims a place for a request of up to `bytes`, before it is read. Rejects with a `Refusal`. */
  enter(bytes: number): Promise<Ticket> {
    return this.#enter(bytes, PATIENCE_MS);
  }

  /** For a stream, which cannot be refused and so waits as long as it takes. */
  enterPatiently(bytes: number): Promise<Ticket> {
    return this.#enter(bytes, Number.POSITIVE_INFINITY);
  }

  #enter(bytes: number, patienceMs: number): Promise<Ticket> {
    this.#clients.max = this.limits.maxClients;
    this.#clients.stallMs = this.limits.stallTimeoutMs;
    return this.#parts.gate.enter(this.#clients, bytes, patienceMs, this.#noteNoPlace);
  }

  /** Throws a `Refusal` if there is no room for it to grow. */
  resize(ticket: Ticket, bytes: number): void {
    if (this.#parts.gate.resize(ticket, bytes)) return;
    this.#noteNoPlace();
    throw new Refusal("unavailable", "too many bytes in flight");
  }

  leave(ticket: Ticket | undefined): void {
    if (ticket) this.#parts.gate.leave(ticket);
  }

  /** Counts a batch as refused for its size, and gives the refusal. */
  tooLarge(maxRequestBytes?: number): Refusal {
    this.settings.report.refused("oversize-rejected");
    if (maxRequestBytes)
      return new Refusal(
        "too-large",
        `the request is larger than the limit of ${maxRequestBytes} bytes (max-request-bytes)`,
      );
    const limit = this.maxBytes < this.limits.maxBatchBytes ? "the most that the store can hold" : "max-batch-bytes";
    return new Refusal("too-large", `the batch is larger than the limit of ${this.maxBytes} bytes (${limit})`);
  }

  /** Makes a record of an OTLP request; none if it is empty. Throws a `Refusal`. */
  prepare(type: RecordType, request: Buffer, remote: boolean, summary?: Summary): NewRecord | undefined {
    const { store, clock } = this.#parts;
    const { resource } = this.settings;
    if (request.length > this.maxBytes) throw this.tooLarge();
    const { items, time, severity } = summary ?? validated(type, request);
    if (items === 0) return undefined;
    const payload = resource.size > 0 ? withResourceDefaults(request, resource, store.maxRecordBytes) : request;
    if (!payload) throw this.tooLarge();
    const arrival = {
      input: this.account.name,
      remote,
      bootId: clock.bootId,
      uptimeMs: clock.uptimeMs(),
      wallMs: clock.wallMs(),
    };
    return { type, time: time || nanosecondsOf(arrival.wallMs), payload, items, severity, arrival };
  }

  /** Resolves once the OTLP request is stored, and so may be acknowledged. Rejects with a `Refusal`. */
  async submit(type: RecordType, request: Buffer, remote: boolean): Promise<void> {
    const record = this.prepare(type, request, remote);
    if (!record) return;
    this.#requireTurn(record, record.items);
    await this.#storeAll(this.#parts.filters.isEmpty ? [record] : await this.filtered(record));
  }

  /** The same for a request of events, which are stored all or none. */
  async submitEvents(events: Iterable<Event>, remote: boolean, maxBytes = Number.POSITIVE_INFINITY): Promise<void> {
    const packer = new EventPacker(this);
    const now = nanosecondsOf(this.clock.wallMs());
    for (const slice of inSlices(events, EVENTS_AT_ONCE)) {
      for (const event of slice) event.observedTime ||= now;
      for (const event of await this.#parts.filters.runAll(slice)) packer.add(event, remote);
      if (packer.bytes > maxBytes) throw new Refusal("too-large", `its records come to more than ${maxBytes} bytes`);
      if (slice.length === EVENTS_AT_ONCE) await nextTurn();
    }
    const records = packer.take();
    if (records.length > 0)
      this.#requireTurn(
        records.reduce((a, b) => (b.severity > a.severity ? b : a)),
        itemCount(records),
      );
    await this.#storeAll(records);
  }

  #requireTurn(record: NewRecord, items: number): void {
    if (this.#delayFor(record, "unless-severe") === 0) return;
    throw new Refusal("rate-limited", `over the limit of ${this.settings.rate.perSecond} batches a second`, items);
  }

  async #storeAll(records: NewRecord[]): Promise<void> {
    const { store } = this.#parts;
    try {
      if (records.length > 0) await store.append(...records);
    } catch (error) {
      // The store has logged the details, whose paths are no business of a sender's.
      const why =
        error instanceof StoreFull ? error.message : `the store is failing (${codeOf(error) ?? "see its log"})`;
      throw new Refusal("unavailable", why, itemCount(records));
    }
    this.settings.report.counts.accepted++;
  }

  /**
   * Stores a stream's records in order, waiting out the rate limit and a full store. After `stop` it waits for
   * neither, and returns those that it could not store.
   */
  async feed(records: NewRecord[], pacing: Pacing, stop: AbortSignal): Promise<NewRecord[]> {
    let stored = 0;
    for (const [index, record] of records.entries()) {
      for (
        let delayMs = this.#delayFor(record, pacing);
        delayMs > 0 && !stop.aborted;
        delayMs = this.settings.rate.take()
      ) {
        stored += await this.#storePatiently(records.slice(stored, index), stop);
        await sleep(delayMs, stop);
      }
    }
    return records.slice(stored + (await this.#storePatiently(records.slice(stored), stop)));
  }

  /** A request's records after the filters. With none configured, or for another signal, it stays as it came. */
  async filtered(record: NewRecord): Promise<NewRecord[]> {
    const { filters } = this.#parts;
    if (filters.isEmpty || signalOf(record.type) !== "logs") return [record];
    return this.pack(await filters.runAll([...decodeLogs(record.payload)]), record.arrival?.remote ?? false);
  }

  pack(events: Event[], remote: boolean): NewRecord[] {
    const packer = new EventPacker(this);
    for (const event of events) packer.add(event, remote);
    return packer.take();
  }

  /** Resolves once all that is stored so far would survive a power cut. After `hurry` it does not wait for an interval. */
  untilSynced(hurry: AbortSignal): Promise<void> {
    return this.#parts.store.untilSynced(hurry);
  }

  /** For what `feed` returned, from a sender that will not send it again. */
  leaveBehind(records: NewRecord[]): void {
    if (records.length > 0) this.#parts.leftovers.keep(records, this);
  }

  /** Returns how many were stored. */
  async #storePatiently(records: NewRecord[], stop: AbortSignal): Promise<number> {
    let stored = 0;
    for (let count = records.length, retryMs = RETRY_MS.first; stored < records.length; ) {
      const some = records.slice(stored, stored + count);
      try {
        await this.#parts.store.append(...some);
        stored += some.length;
        this.settings.report.counts.accepted += some.length;
        [count, retryMs] = [count * 2, RETRY_MS.first];
      } catch {
        // The store has logged why. Fewer may fit where all did not.
        if (some.length === 1 && stop.aborted) break;
        if (some.length === 1) await sleep(retryMs, stop);
        [count, retryMs] =
          some.length === 1 ? [1, Math.min(retryMs * 2, RETRY_MS.longest)] : [some.length >> 1, retryMs];
      }
    }
    return stored;
  }

  #delayFor({ type, severity }: NewRecord, pacing: Pacing): number {
    const { rate, report, limits } = this.settings;
    const delayMs = pacing === "never" ? 0 : rate.take();
    if (delayMs === 0) return 0;
    if (pacing === "unless-severe" && signalOf(type) === "logs" && severity >= limits.prioritySeverityAtLeast) {
      report.counts["priority-bypass"]++;
      return 0;
    }
    report.refused("rate-limited");
    return delayMs;
  }

  readonly #noteNoPlace = (): void => this.settings.report.refused("client-cap-rejected");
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
