import type { Condition } from "../event/condition.ts";
import { spanTestOf } from "../event/query.ts";
import { type DeliveryCounts, emptyCounts } from "../ledger/delivery-counts.ts";
import type { ContextLimits, ContextProgress, Recalls, SendRequest } from "../ledger/recalls.ts";
import type { Repair } from "../query/clock-repair.ts";
import { logsBetween, Search } from "../query/search.ts";
import { awaitingContext, noteContextDone, type Stretch } from "../readers/context-progress.ts";
import type { Reader } from "../readers/reader.ts";
import { earlierOf, laterOf, payloadBytes, type Sequence, type StoredRecord } from "../store/record.ts";
import type { RecordStream } from "../store/store.ts";
import { millisecondsOf } from "../system/clock.ts";
import type { Log } from "../system/log.ts";
import { counted } from "../system/text.ts";
import { ContextFinder, type Lines, type RecallParts } from "./context-finder.ts";
import { idOf, type Part, partOf } from "./items.ts";
import { SentContext } from "./sent-context.ts";
import type { Source, TakeLimits } from "./source.ts";

/** A long search saves its place, and gives way to other work, after this many records. */
const RECORDS_PER_TAKE = 4096;

export interface RecallOptions {
  stream: RecordStream;
  reader: Reader;
  when: Condition;
  context: ContextLimits | undefined;
  errorSeverity: number;
  repair: Repair | undefined;
  log: Log;
}

/**
 * The log records that a sink's `when` passed over and that are to be sent after all: first the context of the errors
 * that have gone out, and then what `ljd send` asked for. Each `take` starts from the saved progress, so all that it
 * gave must be confirmed before the next.
 */
export class RecallSource implements Source {
  readonly #parts: RecallParts;
  readonly #reader: Reader;
  readonly #log: Log;
  readonly #finder: ContextFinder | undefined;
  readonly #searches = new WeakMap<SendRequest, Search>();
  /** For each record that was taken, what saves the progress past it. */
  readonly #taken = new Map<Sequence, () => void>();
  readonly #onProgress: () => void;
  /** The request that the taken records belong to, unless they are context. */
  #serving: SendRequest | undefined;
  /** It has read ahead for the request that is being served, and holds until more context is sent. */
  #sentContext: { request: SendRequest; lines: SentContext } | undefined;

  constructor({ stream, reader, when, context, errorSeverity, repair, log }: RecallOptions, onProgress: () => void) {
    this.#parts = { stream, errorSeverity, repair, isPassedOver: passedOverBy(when) };
    this.#reader = reader;
    this.#log = log;
    this.#finder = context && new ContextFinder(this.#parts, context);
    this.#onProgress = onProgress;
  }

  readonly bookmark: Source["bookmark"] = {
    get: () => this.#recalls?.bookmark,
    set: (bookmark) => {
      // Items count as soon as they are delivered, since a request may be cancelled before the rest of their record goes.
      const delivered = bookmark ? bookmark.fate.delivered - this.#countedOf(bookmark.id) : 0;
      if (delivered > 0) this.#count({ ...emptyCounts(), delivered }, delivered);
      if (this.#recalls) this.#recalls.bookmark = structuredClone(bookmark);
      this.#reader.account.saver.changed();
    },
  };

  get #recalls(): Recalls | undefined {
    return this.#reader.account.entries.recalls;
  }

  async take({ maxBytes }: TakeLimits, stop: AbortSignal): Promise<StoredRecord[]> {
    const { context, requests = [], bookmark } = this.#recalls ?? {};
    const request = requests.find(({ state }) => state === "pending");
    // There is one bookmark, and it is a request's unless context is partly sent. That record is finished first, since
    // context would replace the bookmark, and could change which of the record's lines the request selects.
    if (request && bookmark && !context?.partly) {
      this.#serving = request;
      return this.#takeRequested(request, 0);
    }
    const stretch = context && awaitingContext(context, this.#reader.stretchesWithErrorsSent);
    this.#serving = stretch ? undefined : request;
    if (stretch) return this.#takeContext(context, stretch, maxBytes);
    if (this.#serving) return this.#takeRequested(this.#serving, maxBytes);
    await this.#reader.account.recallWakeup.wait(stop);
    return [];
  }

  confirm(record: StoredRecord, fate: DeliveryCounts): void {
    const early = this.#recalls?.bookmark ? this.#countedOf(idOf(record, 0n)) : 0;
    this.#taken.get(record.seq)?.();
    this.#taken.delete(record.seq);
    this.bookmark?.set(undefined);
    this.#count({ ...fate, delivered: fate.delivered - early }, record.items - early);
  }

  /** How many items of this record were counted as delivered while it was sent in parts. */
  #countedOf(id: string): number {
    const bookmark = this.#recalls?.bookmark;
    return bookmark?.id === id ? bookmark.fate.delivered : 0;
  }

  #count(fate: DeliveryCounts, items: number): void {
    const { account } = this.#reader;
    if (this.#serving) this.#serving.delivered += fate.delivered;
    // The items move out of `skipped`. If the sink has yet to pass them over, that count is negative until it does.
    // If there are too few to move, they were recalled before by a request that is forgotten, and are counted already.
    if (account.entries.tally.skipped + this.#reader.pending("logs") >= items) {
      account.takeBackSkipped(items - fate.skipped);
      account.add({ ...fate, skipped: 0 });
    }
  }

  async peek(): Promise<StoredRecord[]> {
    return [];
  }

  pending(): undefined {}

  async #takeContext(progress: ContextProgress, [after, through]: Stretch, maxBytes: number): Promise<Part[]> {
    const { stream, errorSeverity } = this.#parts;
    const mayHoldErrors = stream.head.mayHaveSevereAfter(after, errorSeverity);
    let count = 0;
    // Gaps are counted together with the progress past their errors, so that no restart counts one twice.
    const incomplete: bigint[] = [];
    for await (const record of logsBetween(stream, after, mayHoldErrors ? through : after)) {
      const context = await this.#finder?.contextOf(record);
      const parts = context ? await this.#unsentPartsOf(context.lines, record, progress, maxBytes) : [];
      if (parts.length === 0 && context?.mayBeIncomplete) incomplete.push(record.time);
      if (parts.length === 0 && ++count < RECORDS_PER_TAKE) continue;
      progress.partly = parts.length > 0 ? (progress.partly ?? { of: `${record.seq}`, after: "0" }) : undefined;
      this.#noteContextDone(progress, [after, parts.length > 0 ? record.seq - 1n : record.seq], incomplete);
      return parts;
    }
    progress.partly = undefined;
    this.#noteContextDone(progress, [after, through], incomplete);
    return [];
  }

  async #unsentPartsOf(
    lines: Lines,
    error: StoredRecord,
    progress: ContextProgress,
    maxBytes: number,
  ): Promise<Part[]> {
    if (lines.size === 0) return [];
    this.#sentContext = undefined;
    const after = laterOf([...lines.keys()].reduce(earlierOf) - 1n, BigInt(progress.partly?.after ?? 0));
    const parts: Part[] = [];
    for await (const record of logsBetween(this.#parts.stream, after, error.seq)) {
      const part = this.#unrequestedPartOf(record, new Set(lines.get(record.seq)));
      if (!part) continue;
      if (parts.length > 0 && payloadBytes(parts) + part.payload.length > maxBytes) break;
      parts.push(part);
      this.#taken.set(record.seq, () => (progress.partly = { of: `${error.seq}`, after: `${record.seq}` }));
    }
    return parts;
  }

  /** `incomplete` has the time of each record in the stretch whose errors may lack some of their context. */
  #noteContextDone(progress: ContextProgress, stretch: Stretch, incomplete: bigint[]): void {
    for (const time of incomplete) this.#reader.account.countContextGap(millisecondsOf(time), progress.beforeMs);
    noteContextDone(progress, stretch);
    this.#reader.account.saver.changed();
    this.#onProgress();
  }

  /** It gives at least one record, if any is left, whatever `maxBytes` says. */
  async #takeRequested(request: SendRequest, maxBytes: number): Promise<Part[]> {
    const { stream, isPassedOver } = this.#parts;
    const sentContext = this.#sentContextFor(request);
    const parts: Part[] = [];
    let place = { after: request.after, items: request.items, time: request.time };
    let [count, bytes] = [0, 0];
    this.#reader.account.saver.changed();
    for await (const record of logsBetween(stream, BigInt(request.after), BigInt(request.through))) {
      if (request.state !== "pending") return [];
      const indexes = new Set<number>();
      for (const [index, event] of this.#searchOf(request).in(record)) if (isPassedOver(event)) indexes.add(index);
      if (sentContext && indexes.size > 0) for (const index of await sentContext.in(record)) indexes.delete(index);
      const part = this.#unrequestedPartOf(record, indexes);
      bytes += part?.payload.length ?? 0;
      if (parts.length > 0 && bytes > maxBytes) return parts;

      const { itemsBefore = place.items } = record;
      const time = this.#parts.repair?.([record])[0]?.time ?? record.time;
      noteGap(request, place, { items: itemsBefore, time: `${time}` });
      place = { after: `${record.seq}`, items: itemsBefore + record.items, time: `${time}` };
      const reached = place;
      if (part) {
        parts.push(part);
        this.#taken.set(record.seq, () => Object.assign(request, reached));
      } else if (parts.length === 0) Object.assign(request, reached);
      if (++count >= RECORDS_PER_TAKE) return parts;
    }
    if (parts.length === 0 && request.state === "pending") this.#finish(request);
    return parts;
  }

  #sentContextFor(request: SendRequest): SentContext | undefined {
    const [context, after] = [this.#recalls?.context, BigInt(request.after)];
    if (context && this.#sentContext?.request !== request)
      this.#sentContext = { request, lines: new SentContext(this.#parts, context, after) };
    this.#sentContext?.lines.forgetThrough(after);
    return this.#sentContext?.lines;
  }

  #finish(request: SendRequest): void {
    noteGap(request, request, request.end);
    request.state = "done";
    this.#sentContext = undefined;
    this.#reader.account.saver.changed();
    const done = `request ${request.id} is done: sent ${counted(request.delivered, "log record")}`;
    if (request.isIncomplete) this.#log.warn(`${done}; part of its span was no longer stored`);
    else this.#log.info(done);
  }

  /** The part of the record that has these items, less those that a request has dealt with. */
  #unrequestedPartOf(record: StoredRecord, indexes: Set<number>): Part | undefined {
    for (const request of this.#recalls?.requests ?? []) {
      if (indexes.size === 0 || record.seq > BigInt(request.after)) continue;
      for (const [index] of this.#searchOf(request).in(record)) indexes.delete(index);
    }
    return indexes.size > 0 ? partOf(record, Uint32Array.from(indexes).sort()) : undefined;
  }

  #searchOf(request: SendRequest): Search {
    const search = this.#searches.get(request) ?? new Search(request.query, this.#parts.repair);
    this.#searches.set(request, search);
    return search;
  }
}

type Place = SendRequest["end"];

/** Notes whether items are missing between two places in the stream, at a time that the request asks for. */
function noteGap(request: SendRequest, from: Place, to: Place): void {
  if (to.items > from.items && spanTestOf(request.query)(BigInt(from.time), BigInt(to.time) - 1n))
    request.isIncomplete = true;
}

function passedOverBy(when: Condition): Condition {
  return (event) => {
    try {
      return !when(event);
    } catch {
      // The condition's regular expression timed out, and such a record is sent in the ordinary way.
      return false;
    }
  };
}
