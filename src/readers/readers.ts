import type { Condition } from "../event/condition.ts";
import { NEVER_SAVED } from "../ledger/account.ts";
import { destinationIdOf, formerSelfOf, isSameSink, type SinkIdentity } from "../ledger/destination.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Loss } from "../ledger/loss.ts";
import { timestampOf } from "../ledger/recency.ts";
import { type BySignal, SIGNALS, type Signal } from "../otlp/signal.ts";
import type { Holders } from "../store/holders.ts";
import type { Sequence } from "../store/record.ts";
import type { FileStore } from "../store/spool/file-store.ts";
import { firstRecordOf, type RecordStream } from "../store/store.ts";
import { systemClock } from "../system/clock.ts";
import type { Log } from "../system/log.ts";
import { DRAIN, describeReader, Reader } from "./reader.ts";
import { ReaderFiles } from "./reader-files.ts";
import { type ReaderState, stateAtStart } from "./reader-state.ts";
import {
  copyOfState,
  hasMissedRecords,
  isStandIn,
  rewoundState,
  sinkOf,
  standInName,
  standsForNoSink,
  stateOfNoSink,
} from "./stand-ins.ts";

/** What a configuration says of one reader. */
export interface ReaderSpec extends SinkIdentity {
  /** Undefined to leave them as they are. */
  signals?: readonly Signal[];
  when?: Condition;
}

/** Marks a change of readers that may have to be taken back, or one that takes such a change back. See stand-ins.ts. */
export type ReaderChange = { kind: "revocable"; earlier: readonly ReaderSpec[] } | { kind: "undone" };

/** The readers of a configuration: its sinks, and the drain if the replay listener allows one. */
export function withDrain(sinks: ReaderSpec[], hasDrain = false): ReaderSpec[] {
  return hasDrain ? [...sinks, { name: DRAIN, type: DRAIN, destination: { address: DRAIN, selection: "" } }] : sinks;
}

/** Everyone for whom one store holds records. */
export class Readers implements Holders {
  all: Reader[] = [];
  readonly #store: RecordStream & { ledger?: Ledger };
  readonly #log: Log;
  readonly #files: ReaderFiles | undefined;

  /** Makes itself the store's holders. The readers of a spool are saved in it, and any others end with the process. */
  constructor(store: RecordStream & Partial<Pick<FileStore, "holders" | "found" | "saver" | "ledger">>, log: Log) {
    this.#store = store;
    this.#log = log;
    this.#files = store.found && new ReaderFiles(store.found, store, store.saver ?? NEVER_SAVED, log);
    for (const [name, state] of this.#files?.found ?? []) this.#recover(this.#create(name, state));
    store.holders = this;
  }

  /** A replay client is never sent a record up to here again. */
  get drainedThrough(): Sequence {
    return this.get(DRAIN)?.confirmedThrough() ?? this.#files?.drainedThrough ?? 0n;
  }

  get(name: string): Reader | undefined {
    return this.all.find((reader) => reader.name === name);
  }

  /**
   * Does the reading that a change to these readers needs, so that it throws now if the spool is unreadable.
   * The function that it returns makes the change, and does not throw.
   */
  prepare(names: readonly string[], change?: ReaderChange): (specs: readonly ReaderSpec[]) => void {
    let oldest = names.every((name) => this.get(name)) ? this.#store.head.totals : this.#store.itemsThrough(0n);
    const startOfNewReader = (): BySignal<number> => {
      try {
        oldest = this.#store.itemsThrough(0n);
      } catch {
        // With the earlier counts, the new reader at worst reports as lost what was deleted in the meantime.
      }
      return oldest;
    };
    return (specs) => {
      if (change?.kind === "revocable") this.#addStandIns(change.earlier);
      const destinations = new Map(this.all.map(({ state }) => [state, state.destination]));
      this.configure(specs, startOfNewReader);
      if (change?.kind === "revocable") {
        for (const { name, state } of this.all)
          if (!destinations.has(state) && !this.get(standInName(name))) this.#addStandIn(name, stateOfNoSink());
      } else {
        if (change?.kind === "undone") this.#returnToStandIns(destinations);
        for (const standIn of this.all.filter(isStandIn)) this.#discard(standIn);
      }
      this.#holdForRemoved(this.all.filter(({ name }) => !this.get(standInName(name))));
    };
  }

  /** Makes a revocable change final. */
  dismissStandIns(): void {
    const standIns = this.all.filter(isStandIn);
    for (const standIn of standIns) this.#discard(standIn);
    this.#holdForRemoved(standIns.flatMap((standIn) => this.get(sinkOf(standIn)) ?? []));
  }

  /** From now on these are the configured readers. Each resumes, even under a new name, or starts at the oldest record. */
  configure(specs: readonly ReaderSpec[], startOfNewReader?: () => BySignal<number>): void {
    this.settle();
    for (const reader of this.all) {
      reader.isConfigured = isStandIn(reader) || specs.some((spec) => isSameSink(spec, reader));
      if (!reader.isConfigured) for (const signal of SIGNALS) reader.dropMemory(signal);
    }
    // Renames come first, since another sink may be about to take the old name.
    while (specs.some((spec) => !this.get(spec.name) && this.#renameFormerSelf(spec)));
    this.#swapNames(specs);
    for (const spec of specs) {
      const reader = this.include(spec.name, SIGNALS, startOfNewReader);
      const before = JSON.stringify([reader.state.signals, reader.destination]);
      Object.assign(reader, { isConfigured: true, when: spec.when });
      Object.assign(reader.state, {
        signals: spec.signals ?? reader.state.signals,
        destination: destinationIdOf(spec),
      });
      if (JSON.stringify([reader.state.signals, reader.destination]) !== before) reader.account.saver.changed();
      this.#files?.unwatch(spec.name);
    }
  }

  /** Adds a reader at the oldest record, unless there is one of that name. */
  include(name: string, signals: readonly Signal[], start = () => this.#store.itemsThrough(0n)): Reader {
    const seq = name === DRAIN ? this.drainedThrough : 0n;
    return this.get(name) ?? this.#create(name, { ...stateAtStart(start(), seq), signals });
  }

  /** A spool holds a removed reader's records until `ljd forget`, or until it needs their room. A buffer lets them go now. */
  #holdForRemoved(readers: Reader[]): void {
    for (const reader of readers.filter(({ isConfigured }) => !isConfigured)) {
      if (!this.#files) {
        reader.abandon("forgotten");
        this.#release(reader);
        continue;
      }
      const who = describeReader(reader.name);
      const until = `until \`ljd forget ${reader.name}\`, or until their room is needed`;
      this.#log.warn(
        `${who} is not configured; holding ${reader.describePending()} and all that follow for it ${until}`,
      );
      const forgotten = (): void => {
        this.#log.info(`${who} is forgotten`);
        this.#release(reader);
      };
      this.#files.watch(reader.name, forgotten, this.#log);
    }
  }

  /** Counts what is pending for the reader as lost, and stops holding records for it. */
  async forget(reader: Reader): Promise<void> {
    reader.abandon("forgotten");
    await this.#files?.markForgotten(reader);
    this.#release(reader);
  }

  announce(loss: Loss): void {
    for (const { account } of this.all) account.announce(loss);
  }

  settle(): void {
    for (const reader of this.all) reader.settle();
  }

  async save(): Promise<void> {
    this.settle();
    await this.#files?.save(this.all);
  }

  checkFiles(): boolean {
    return this.all.filter(({ name, isConfigured }) => isConfigured && this.#files?.check(name)).length > 0;
  }

  close(): void {
    for (const { name } of this.all) this.#files?.unwatch(name);
  }

  /** After a restart, the stand-ins are there already. */
  #addStandIns(earlier: readonly ReaderSpec[]): void {
    this.settle();
    for (const { name, when } of earlier) {
      const reader = this.get(name);
      const standIn = this.get(standInName(name)) ?? (reader && this.#addStandIn(name, copyOfState(reader)));
      if (standIn) standIn.when = when;
    }
  }

  #addStandIn(sink: string, state: ReaderState): Reader {
    const standIn = this.#create(standInName(sink), state);
    standIn.isConfigured = true;
    this.#recover(standIn);
    // Readers are saved in order, and a sink must not be saved as having moved on before its stand-in is.
    this.all = [standIn, ...this.all.filter((each) => each !== standIn)];
    standIn.account.saver.changed();
    return standIn;
  }

  /** `onTrial` has the destination that each state had before the earlier sinks were configured again. */
  #returnToStandIns(onTrial: Map<ReaderState, ReaderState["destination"]>): void {
    for (const standIn of this.all.filter(isStandIn)) {
      const reader = this.get(sinkOf(standIn));
      if (!reader) continue;
      if (standsForNoSink(standIn)) {
        if (!reader.isConfigured) this.#discard(reader);
      } else if (reader.isConfigured && hasMissedRecords(standIn, onTrial.get(reader.state))) {
        this.all = this.all.filter((each) => each !== reader);
        const rewound = this.#create(reader.name, rewoundState(reader, standIn));
        Object.assign(rewound, { isConfigured: true, when: reader.when }).account.saver.changed();
      }
    }
  }

  /** For a reader to which no record is owed, so nothing counts as lost. */
  #discard(reader: Reader): void {
    this.#release(reader);
    this.#files?.removeAfterSave(reader.name);
  }

  /** Returns whether the sink was known under another name, which is then free. */
  #renameFormerSelf(spec: ReaderSpec): boolean {
    const unclaimed = this.all.filter(({ isConfigured }) => !isConfigured);
    const former = formerSelfOf(spec, unclaimed);
    if (!former) return false;
    const [now, before] = [describeReader(spec.name), describeReader(former.name)];
    this.#log.info(`${now} has the destination of ${before}, and goes on where that was`);
    this.#files?.rename(former.name, spec.name);
    this.#release(former);
    this.#create(spec.name, former.state).isConfigured = true;
    return true;
  }

  /** Sinks that have only traded names keep their own positions. The files stay, and the next save rewrites them. */
  #swapNames(specs: readonly ReaderSpec[]): void {
    const moved = specs.filter(({ name }) => this.get(name)?.isConfigured === false);
    const unclaimed = moved.map(({ name }) => this.get(name) as Reader);
    const swaps = moved.map((spec) => ({ name: spec.name, former: formerSelfOf(spec, unclaimed) }));
    if (new Set(swaps.flatMap(({ former }) => former ?? [])).size < moved.length) return;
    this.all = this.all.filter((reader) => !unclaimed.includes(reader));
    for (const { name, former } of swaps) this.#create(name, (former as Reader).state).account.saver.changed();
  }

  #create(name: string, state: ReaderState): Reader {
    const reader = new Reader(name, state, this.#store.head, this.#files?.saverOf(name) ?? NEVER_SAVED, this.#log);
    if (!isStandIn(reader))
      reader.account.onLoss = (loss) => this.#store.ledger?.noteLoss(loss, timestampOf(systemClock()), name);
    this.all = [...this.all, reader];
    return reader;
  }

  /** Counts the drops that a crash kept the reader from counting. */
  #recover(reader: Reader): void {
    for (const signal of SIGNALS) reader.dropMemory(signal);
    const { evicting } = reader.state;
    if (!evicting) return;
    reader.expectEviction(undefined);
    const { seq, items } = evicting.witness;
    const record = firstRecordOf(this.#store.read(seq - 1n, "logs"));
    if (record?.seq !== seq || record.items < items) reader.writeOff(evicting.dropped);
  }

  #release(reader: Reader): void {
    this.all = this.all.filter((each) => each !== reader);
    this.#files?.release(reader.name);
  }
}
