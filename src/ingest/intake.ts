import { setMaxListeners } from "node:events";
import type { Event } from "../event/event.ts";
import { MAX_ELEMENTS } from "../event/json.ts";
import { cutRequest } from "../otlp/cut.ts";
import { decodeLogs } from "../otlp/decode-logs.ts";
import { isTooDense } from "../otlp/density.ts";
import { maskRequest } from "../otlp/mask.ts";
import { summarizeReceived } from "../otlp/misfit.ts";
import type { Summary } from "../otlp/summary.ts";
import { summarize } from "../otlp/walk.ts";
import { hasErrors, itemCount, type NewRecord, payloadBytes, type RecordType, signalOf } from "../store/record.ts";
import { type Appender, StoreFull } from "../store/store.ts";
import { Malformed, TooLarge } from "../system/bytes.ts";
import { type Clock, nanosecondsOf } from "../system/clock.ts";
import { codeOf } from "../system/errors.ts";
import { noteGarbage } from "../system/garbage.ts";
import { BatchWriter } from "./batch-writer.ts";
import { EventPacker } from "./event-packer.ts";
import type { Stage } from "./filter.ts";
import { FilterChain } from "./filter-chain.ts";
import type { Clients, InflightLimiter, Permit } from "./inflight-limiter.ts";
import type { InputAccount } from "./input-account.ts";
import { LargeRequests, type PartHandler } from "./large-requests.ts";
import { appendWithClaim } from "./last-room.ts";
import type { Leftovers } from "./leftovers.ts";
import { DEFAULT_MAX_BYTES, type Limits } from "./limits.ts";
import type { OverloadReport, Pacing, RateLimit } from "./overload.ts";
import { Refusal } from "./refusal.ts";
import type { ResourceDefaults } from "./resource-defaults.ts";
import { Summaries } from "./summaries.ts";

/**
 * What the filters make of a request is stored all or none up to this size, and beyond it in parts. They can make a
 * request a hundred times larger, as when each of its events gets a host of its own and so a copy of the resource.
 */
const PART_BYTES = 2 * 1024 * 1024;

/** A large OTLP request is cut into records of this size. Larger ones would take fewer syncs, and more memory. */
const CUT_BYTES = 256 * 1024;

/** The most that the configured resource may add to a request, which repeats it for each of its own resources. */
const MAX_RESOURCE_GROWTH_BYTES = 4 * 1024 * 1024;

/** What all inputs share. */
export interface IntakeParts {
  store: Appender;
  clock: Clock;
  limiter: InflightLimiter;
  leftovers: Leftovers;
}

/** What a reload may change under a running input. */
export interface IntakeSettings {
  limits: Limits;
  resource: ResourceDefaults;
  rate: RateLimit;
  report: OverloadReport;
}

/**
 * One input's way into the store: its limits, its filters and its account. It makes the records. It stores those of a
 * request, or refuses the request. Those of a stream, which cannot be refused, are stored by a `BatchWriter`.
 */
export class Intake {
  settings: IntakeSettings;
  stages: Stage[];
  readonly account: InputAccount;
  readonly store: Appender;
  readonly clock: Clock;
  readonly limiter: InflightLimiter;
  readonly leftovers: Leftovers;
  readonly summaries: Summaries;
  readonly #summaryWriter: BatchWriter;
  readonly #stop = new AbortController();
  /** Aborted just before the input is told to stop. From then on nothing waits for the rate limit or a full store. */
  readonly stopping = this.#stop.signal;
  readonly #largeRequests = new LargeRequests();
  readonly #clients: Clients = { max: 0, stallMs: 0, active: 0 };

  constructor(parts: IntakeParts, account: InputAccount, settings: IntakeSettings, stages: Stage[]) {
    this.settings = settings;
    this.stages = stages;
    this.account = account;
    this.store = parts.store;
    this.clock = parts.clock;
    this.limiter = parts.limiter;
    this.leftovers = parts.leftovers;
    // What a summary stands for is counted as filtered, so a kill that loses the summary leaves no gap to report.
    this.#summaryWriter = new BatchWriter(this, { acknowledges: true, pacing: "never" });
    this.summaries = new Summaries(this.clock, this.#summaryWriter);
    setMaxListeners(0, this.stopping);
  }

  get limits(): Limits {
    return this.settings.limits;
  }

  get defaultHost(): string | undefined {
    return this.settings.resource.defaultHost;
  }

  get maxBytes(): number {
    return Math.min(this.limits.maxBatchBytes ?? DEFAULT_MAX_BYTES.batch, this.store.maxRecordBytes);
  }

  /** The limit on an OTLP request, which may be stored as several records. */
  get maxRequestBytes(): number {
    return this.limits.maxBatchBytes ?? DEFAULT_MAX_BYTES.request;
  }

  /** An OTLP request up to this size is stored as one record. */
  get maxUncutBytes(): number {
    return Math.min(DEFAULT_MAX_BYTES.batch, this.maxEventBytes);
  }

  /** Leaves room for the resource that is added. */
  get maxEventBytes(): number {
    return Math.min(this.maxBytes, this.store.maxRecordBytes - this.settings.resource.mostBytes);
  }

  beginStop(): void {
    this.#stop.abort();
  }

  /** Stores at once the summaries of the windows that have ended. */
  async storeSummaries(): Promise<void> {
    await this.summaries.untilSent();
    await this.#summaryWriter.close();
  }

  /** Gets a permit to read up to `bytes`. Rejects with a `Refusal` if there is none within `patienceMs`. */
  acquire(bytes: number, patienceMs = Number.POSITIVE_INFINITY): Promise<Permit> {
    this.#clients.max = this.limits.maxClients;
    this.#clients.stallMs = this.limits.stallTimeoutMs;
    return this.limiter.acquire(this.#clients, bytes, patienceMs, this.settings.report);
  }

  /** Lets the permit hold a request of any size. Rejects with a `Refusal` if others keep the turn for `patienceMs`. */
  acquireLargeTurn(permit: Permit, patienceMs: number): Promise<void> {
    return this.limiter.acquireLargeTurn(permit, patienceMs, this.settings.report);
  }

  /** Throws a `Refusal` if there is no room for the permit to grow. */
  resize(permit: Permit, bytes: number): void {
    if (!this.limiter.resize(permit, bytes)) throw this.overloaded();
  }

  /** Counts a request as refused for want of memory, and gives the refusal. */
  overloaded(): Refusal {
    this.settings.report.refused("client-cap-rejected");
    return new Refusal("unavailable", "too many bytes in flight");
  }

  /** How long the record must wait under the rate limit. If that is 0, it has used up its turn. */
  delayFor(record: NewRecord, pacing: Pacing): number {
    const { rate, report, limits } = this.settings;
    const delayMs = pacing === "never" ? 0 : rate.take();
    if (delayMs === 0) return 0;
    if (pacing === "unless-severe" && hasErrors(record, limits.prioritySeverityAtLeast)) {
      report.counts["priority-bypass"]++;
      return 0;
    }
    report.refused("rate-limited");
    return delayMs;
  }

  /** Counts a request as refused for its size, and gives the refusal. By default the limit is that of one batch. */
  tooLarge(maxRequestBytes?: number, limitName = "max-request-bytes"): Refusal {
    return maxRequestBytes
      ? this.#overLimit("the request", maxRequestBytes, limitName)
      : this.#overLimit("the batch", this.maxBytes);
  }

  #overLimit(what: string, maxBytes: number, limitName?: string): Refusal {
    this.settings.report.refused("oversize-rejected");
    const name =
      limitName ?? (maxBytes < this.store.maxRecordBytes ? "max-batch-bytes" : "the most that the store can hold");
    return new Refusal("too-large", `${what} is larger than the limit of ${maxBytes} bytes (${name})`);
  }

  /** Makes a record of an OTLP request, or none if it is empty. `time` overrides its own. Throws a `Refusal`. */
  prepare(type: RecordType, request: Buffer, remote: boolean, time = 0n): NewRecord | undefined {
    if (request.length > this.maxBytes) throw this.tooLarge();
    const record = this.#admissible(type, request, remote, validated(type, request));
    if (record && time) record.time = time;
    return record;
  }

  /** Throws a `Refusal` for a valid request that the filters or the store could not take. */
  #admissible(type: RecordType, request: Buffer, remote: boolean, summary: Summary): NewRecord | undefined {
    if (summary.items === 0) return undefined;
    if (this.stages.length > 0 && signalOf(type) === "logs" && isTooDense(request))
      throw new Refusal("too-large", `a log record has over ${MAX_ELEMENTS} elements, too many for the filters`);
    const record = this.recordOf(type, request, remote, summary);
    if (!record) throw this.tooLarge();
    return record;
  }

  /** Adds the resource's defaults, in `room` if that takes a copy. Undefined if the store could not hold the result. */
  recordOf(type: RecordType, request: Buffer, remote: boolean, summary: Summary, room?: Buffer): NewRecord | undefined {
    const { store, clock } = this;
    const { items, time, severity } = summary;
    const maxBytes = Math.min(store.maxRecordBytes, request.length + MAX_RESOURCE_GROWTH_BYTES);
    // Logs that pass through filters get their host on the way in, so that one which a filter removes stays removed.
    const withHost = !remote && (this.stages.length === 0 || signalOf(type) !== "logs");
    const payload = this.settings.resource.addedTo(request, withHost, maxBytes, room);
    if (!payload || payload.length > maxBytes) return undefined;
    if (payload !== request && payload.buffer !== room?.buffer) noteGarbage(payload.length);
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
    if (request.length > this.maxUncutBytes) {
      validated(type, request);
      return this.submitInParts(type, request, remote, cutRequest);
    }
    const record = this.prepare(type, request, remote);
    if (!record) return;
    this.#requireTurn([record]);
    await (this.stages.length === 0 ? this.#storeOrRefuse([record]) : this.#filterAndStore(record));
    this.settings.report.counts.accepted++;
  }

  /** The same for a large request, which `cut` turns into valid smaller ones. */
  async submitInParts(type: RecordType, body: Buffer, remote: boolean, cut: typeof cutRequest): Promise<void> {
    const sizes = {
      partBytes: Math.min(CUT_BYTES, this.maxEventBytes),
      maxItemBytes: Math.min(this.limits.maxBatchBytes ?? DEFAULT_MAX_BYTES.item, this.store.maxRecordBytes),
    };
    const handler: PartHandler = {
      recordOf: (part) => this.#admissible(type, part, remote, summarize(signalOf(type), part)),
      admit: (whole) => this.#requireTurn([whole]),
      store: (record) => this.#filterAndStore(record),
    };
    try {
      await this.#largeRequests.store({ type, body, cut, sizes }, handler);
    } catch (error) {
      throw error instanceof TooLarge ? this.#overLimit("one record or resource", sizes.maxItemBytes) : error;
    }
    this.settings.report.counts.accepted++;
  }

  async #filterAndStore(record: NewRecord): Promise<void> {
    for await (const part of this.filtered(record)) await this.#storeOrRefuse(part);
  }

  /** Like `submit`, for a request of events. It is stored all or none, unless it is large enough to need `maxBytes`. */
  async submitEvents(events: Iterable<Event>, remote: boolean, maxBytes = Number.POSITIVE_INFINITY): Promise<void> {
    const observed = observedAt(nanosecondsOf(this.clock.wallMs()), events);
    let bytes = 0;
    for await (const part of this.#packed(observed, remote, Number.isFinite(maxBytes) ? PART_BYTES : maxBytes)) {
      if (bytes === 0 && part.length > 0) this.#requireTurn(part);
      bytes += payloadBytes(part);
      if (bytes > maxBytes) throw new Refusal("too-large", `its records come to more than ${maxBytes} bytes`);
      await this.#storeOrRefuse(part);
    }
    this.settings.report.counts.accepted++;
  }

  /** What the filters make of a record, in parts. With none configured, it stays as it came. */
  filtered(record: NewRecord): Iterable<NewRecord[] | Promise<NewRecord[]>> | AsyncIterable<NewRecord[]> {
    if (this.stages.length === 0) return [[record]];
    if (signalOf(record.type) !== "logs") return [this.#masked(record)];
    return this.#packed(decodeLogs(record.payload), record.arrival?.remote ?? false, PART_BYTES);
  }

  /** No filter may hold an event back past the end of its request, which is acknowledged then. */
  async *#packed(events: Iterable<Event>, remote: boolean, partBytes: number): AsyncGenerator<NewRecord[]> {
    const [chain, packer] = [new FilterChain(this, { remote, isRefusable: true }), new EventPacker(this)];
    try {
      for (const output of chain.run(events, Number.POSITIVE_INFINITY)) {
        if (output instanceof Promise) await output;
        else
          for (const event of output) {
            packer.add(event, remote);
            if (packer.bytes < partBytes) continue;
            yield packer.take().records;
            noteGarbage(partBytes);
          }
      }
      yield packer.take().records;
      // A caller that could not store a part does not ask for more, and so never gets here.
      chain.commit();
    } finally {
      // The request may be refused halfway.
      chain.discard();
    }
  }

  /** Metrics and spans pass only through the filters that mask attributes. */
  async #masked(record: NewRecord): Promise<NewRecord[]> {
    let { payload } = record;
    for (const { filter, when, failed } of this.stages) {
      if (!("masks" in filter && filter.masks)) continue;
      const masking = { ...filter.masks, when, failed };
      payload = await maskRequest(signalOf(record.type), payload, masking, this.store.maxRecordBytes);
      noteGarbage(payload.length);
    }
    return [{ ...record, payload }];
  }

  #requireTurn(records: NewRecord[]): void {
    const mostSevere = records.reduce((a, b) => (b.severity > a.severity ? b : a));
    if (this.delayFor(mostSevere, "unless-severe") === 0) return;
    const { perSecond } = this.settings.rate;
    throw new Refusal("rate-limited", `over the limit of ${perSecond} batches a second`, itemCount(records));
  }

  async #storeOrRefuse(records: NewRecord[]): Promise<void> {
    try {
      if (records.length > 0) await appendWithClaim(this.store, records, this.limits.prioritySeverityAtLeast, true);
    } catch (error) {
      // The store has logged the details, whose paths are no business of a sender's.
      const why =
        error instanceof StoreFull ? error.message : `the store is failing (${codeOf(error) ?? "see its log"})`;
      throw new Refusal("unavailable", why, itemCount(records));
    }
  }
}

function* observedAt(now: bigint, events: Iterable<Event>): Generator<Event> {
  for (const event of events) {
    event.observedTime ||= now;
    yield event;
  }
}

function validated(type: RecordType, request: Buffer): Summary {
  try {
    return summarizeReceived(signalOf(type), request);
  } catch (error) {
    throw error instanceof Malformed
      ? new Refusal("malformed", `not an OTLP ${type} request: ${error.message}`)
      : error;
  }
}
