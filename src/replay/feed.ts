import type { Source, Take } from "../delivery/source.ts";
import type { Signal } from "../otlp/signal.ts";
import { countFitting, type Sequence, type StoredRecord, signalOf } from "../store/record.ts";
import { Wakeup } from "../system/waiting.ts";

export interface FeedParts {
  /** Called in order, with the records that every destination is finished with. */
  forwarded(sequences: Sequence[]): void;
  /** The upstream's newest records, if they are after this one. */
  fetchNewest(after: Sequence): Promise<StoredRecord[]>;
}

/** What a queued record costs in objects, which for one line is more than its payload. */
const RECORD_OVERHEAD = 400;

interface Entry {
  seq: Sequence;
  bytes: number;
  lanesLeft: number;
}

interface LaneQueue {
  signal: Signal;
  untaken: StoredRecord[];
  unconfirmed: Entry[];
  arrived: Wakeup;
}

/** The records that have come over one link and are not yet forwarded, shared by the lanes of every destination. */
export class Feed {
  /** Woken whenever records leave. */
  readonly shrunk = new Wakeup();
  bytes = 0;
  /** Nothing has been queued since the last discard. */
  isDiscarding = false;
  readonly #parts: FeedParts;
  readonly #entries: Entry[] = [];
  readonly #lanes: LaneQueue[] = [];
  #lastSeq: Sequence = 0n;
  #hasEnded = false;
  #isReleasing = false;

  constructor(parts: FeedParts) {
    this.#parts = parts;
  }

  get length(): number {
    return this.#entries.length;
  }

  push(record: StoredRecord): void {
    const lanes = record.items > 0 ? this.#lanes.filter(({ signal }) => signal === signalOf(record.type)) : [];
    const entry = { seq: record.seq, bytes: record.payload.length + RECORD_OVERHEAD, lanesLeft: lanes.length };
    this.#entries.push(entry);
    this.isDiscarding = false;
    this.bytes += entry.bytes;
    this.#lastSeq = record.seq;
    for (const lane of lanes) {
      lane.untaken.push(record);
      lane.unconfirmed.push(entry);
      // After a turn, so that the records of one read go as one request.
      if (lane.untaken.length === 1) setImmediate(() => lane.arrived.wake());
    }
    if (lanes.length === 0) this.#release();
  }

  /** Moves the position past a record that is not to be sent, once those before it are. Only without acknowledgements. */
  discard(seq: Sequence): void {
    this.isDiscarding = true;
    const last = this.#entries.at(-1);
    if (last) last.seq = seq;
    else this.#parts.forwarded([seq]);
    this.#lastSeq = seq;
  }

  /** Each source ends when it has given all that it has. */
  end(): void {
    this.#hasEnded = true;
    for (const lane of this.#lanes) lane.arrived.wake();
  }

  sourceOf(signal: Signal): Source {
    const lane: LaneQueue = { signal, untaken: [], unconfirmed: [], arrived: new Wakeup() };
    this.#lanes.push(lane);
    return {
      take: (take, stop) => this.#take(lane, take, stop),
      confirm: () => {
        (lane.unconfirmed.shift() as Entry).lanesLeft--;
        this.#release();
      },
      lookAhead: async () => {
        const fetched = await this.#parts.fetchNewest(this.#lastSeq).catch(() => []);
        const later = [...lane.untaken, ...fetched.filter(({ type, items }) => signalOf(type) === signal && items > 0)];
        return later.filter((_, index) => index === 0 || index === later.length - 1);
      },
      pending: () => undefined,
    };
  }

  async #take(
    lane: LaneQueue,
    { maxBytes, maxRecords, timeoutMs }: Take,
    stop: AbortSignal,
  ): Promise<StoredRecord[] | undefined> {
    if (lane.untaken.length === 0 && !this.#hasEnded) await lane.arrived.wait(stop, timeoutMs);
    if (lane.untaken.length === 0 && this.#hasEnded) return undefined;
    return lane.untaken.splice(0, Math.min(maxRecords, countFitting(lane.untaken, maxBytes)));
  }

  /** Once for a whole batch of confirmations. */
  #release(): void {
    if (this.#isReleasing) return;
    this.#isReleasing = true;
    queueMicrotask(() => {
      this.#isReleasing = false;
      const waiting = this.#entries.findIndex(({ lanesLeft }) => lanesLeft > 0);
      const finished = this.#entries.splice(0, waiting < 0 ? this.#entries.length : waiting);
      if (finished.length === 0) return;
      for (const { bytes } of finished) this.bytes -= bytes;
      this.#parts.forwarded(finished.map(({ seq }) => seq));
      this.shrunk.wake();
    });
  }
}
