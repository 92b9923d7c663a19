import type { Saver } from "../../ledger/account.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Loss } from "../../ledger/loss.ts";
import { RateGauge } from "../../ledger/rate-gauge.ts";
import { type Files, writeSynced } from "../../system/files.ts";
import type { Log } from "../../system/log.ts";
import { counted } from "../../system/text.ts";
import { Mutex } from "../../system/waiting.ts";
import { BlockWriter, MAX_RECORD_BYTES } from "../format/block-writer.ts";
import { Extent } from "../head.ts";
import { type Holders, NO_HOLDERS } from "../holders.ts";
import { hasErrors, type NewRecord, type Sequence } from "../record.ts";
import { LedgerFile } from "../state/ledger-file.ts";
import type { ServedHistory } from "../state/served-history.ts";
import type { StreamState } from "../state/stream-state.ts";
import { Displaced, type Store, type Usage } from "../store.ts";
import { WriteFailures } from "../write-failures.ts";
import { Compaction } from "./compaction.ts";
import { Custody } from "./custody.ts";
import { EarlyAcknowledgement } from "./early-acknowledgement.ts";
import { GroupCommit } from "./group-commit.ts";
import { type Lock, lockSpool } from "./lock.ts";
import type { FileStoreOptions, SpoolParts } from "./parts.ts";
import { Unreadable } from "./read-retries.ts";
import { type Recovered, recover } from "./recovery.ts";
import { Retention } from "./retention.ts";
import { RoomMaker } from "./room-maker.ts";
import { Rotation } from "./rotation.ts";
import { SegmentWriter } from "./segment-writer.ts";
import { Space, type WriteKind } from "./space.ts";
import { Spool } from "./spool.ts";
import { SpoolStream } from "./spool-cursor.ts";

/** The ledger is saved after this much of a segment, which limits what start-up has to recount. */
const RECOUNT_BYTES = 1024 * 1024;
/** The most that senders who arrive together put into one write. */
const MAX_GROUP_BYTES = 512 * 1024;
/** With less room than this, sinks send without gathering, so that waiting records never fill the spool. */
const SPARE_BYTES = 1024 * 1024;

/** The store of `output: file`: a spool of segments, which are appended to or replaced whole. No block is written over. */
export class FileStore extends SpoolStream implements Store {
  readonly served: ServedHistory;
  /** What recovery found at start-up. The readers load their positions from it. */
  readonly found: Recovered;
  /** Set before `start`. */
  holders: Holders = NO_HOLDERS;
  /** Whether `file.path` still names this directory. It is asked after each write, before anything is acknowledged. */
  isAtHome: () => boolean = () => true;
  readonly #options: FileStoreOptions;
  readonly #spool: Spool;
  readonly #stream: StreamState;
  readonly #ledger: LedgerFile;
  readonly #space: Space;
  readonly #room: RoomMaker;
  readonly #compaction: Compaction;
  readonly #growth = new RateGauge();
  readonly #retention: Retention;
  readonly #blocks: BlockWriter;
  readonly #writer: SegmentWriter;
  readonly #groups: GroupCommit;
  readonly #failures: WriteFailures;
  readonly #rotation: Rotation;
  readonly #custody: Custody;
  /** Held by whatever uses the segment writer. Take it before the retention's lock, never after. */
  readonly #writing = new Mutex();
  /** Like `head`, but it also includes the sequences that failed writes have used up. */
  readonly #spent: Extent;
  readonly #early: EarlyAcknowledgement | undefined;
  readonly #log: Log;

  static async open(files: Files, options: FileStoreOptions, log: Log): Promise<FileStore> {
    await files.makeDirectory(options.directory);
    const held = lockSpool(files, options);
    let spool: Spool | undefined;
    try {
      spool = new Spool(files, options, log);
      spool.isLocked = true;
      const recovered = recover(spool);
      const store = new FileStore(recovered, options, log, held);
      await store.#resume(recovered).catch((error) => store.#failures.report(error));
      store.#space.requireRoomForClusters();
      return store;
    } catch (error) {
      spool?.close();
      held.release();
      throw error;
    }
  }

  private constructor(found: Recovered, given: FileStoreOptions, log: Log, held: Lock) {
    const { spool, stream, head } = found;
    super(spool, head);
    // The parts share this copy, so that `configure` reaches them all.
    const options = { ...given };
    this.#options = options;
    this.#spool = spool;
    this.#stream = stream;
    this.#log = log;
    this.#failures = new WriteFailures(log);
    this.#spent = new Extent().copyFrom(head);
    this.#blocks = new BlockWriter(options, stream.spoolId);
    this.#writer = new SegmentWriter(spool, stream.reservation?.lastSegment);
    this.#rotation = new Rotation(options, this.#writer, this.#writing, () => {
      this.#saveLedgerSoon();
      this.#compaction.schedule();
    });
    this.served = stream.openServedHistory(head.last);
    this.served.changed = () => void this.#writing.run(() => this.#saveHead()).catch(() => {});
    this.served.noteSkipped(found.lastUsed, head.last);
    this.found = { ...found, newest: undefined };
    this.#ledger = new LedgerFile(found, log);
    this.ledger.changed = () => this.#saveLedgerSoon();
    this.#space = new Space(spool, options, () => this.holders.all.length);
    const parts: SpoolParts = {
      spool,
      space: this.#space,
      options,
      log,
      holders: () => this.holders,
      isOpen: (segment) => segment === this.#writer.segment,
    };
    const state = { head, stream, ledger: this.#ledger, saveHead: () => this.#saveHead() };
    const closeOpenSegment = (): void => this.#rotation.close();
    this.#retention = new Retention({ ...parts, ...state });
    this.#custody = new Custody({ ...parts, ...state, retention: this.#retention, closeOpenSegment }, held);
    this.#room = new RoomMaker(parts, this.#retention, head, closeOpenSegment);
    this.#compaction = new Compaction(parts, this.#retention, this.#writing);

    const commit = (records: NewRecord[]): Promise<void> => this.#writing.run(() => this.#commit(records, "ingest"));
    this.#groups = new GroupCommit(commit, Math.min(MAX_GROUP_BYTES, this.#rotation.segmentBytes * 4));
    if (options.fsync !== "interval") return;
    this.#early = new EarlyAcknowledgement({
      intervalMs: options.syncMs,
      hasRoomFor: (bytes) => !this.#space.shortage(bytes, "ingest"),
      commit: (records, acknowledged) =>
        acknowledged ? this.#writing.run(() => this.#commit(records, "upkeep")) : this.#groups.add(records),
    });
  }

  get streamId(): bigint {
    return this.#stream.id;
  }

  get ledger(): Ledger {
    return this.#ledger.ledger;
  }

  get newestSeq(): Sequence {
    return this.#spool.segments.findLast((segment) => segment.lastSeq > 0n)?.lastSeq ?? 0n;
  }

  get maxRecordBytes(): number {
    // A record must fit an empty spool even if it does not compress.
    return Math.min(MAX_RECORD_BYTES, Math.floor(this.#space.capacity * 0.9) - this.#options.alignment);
  }

  append(...records: NewRecord[]): Promise<void> {
    const claim = records[0]?.claim;
    // A claim is written by itself, so that it neither carries other senders' records nor is refused with them.
    if (claim) return this.#writing.run(() => this.#commit(records, claim));
    return this.#early?.append(records) ?? this.#groups.add(records);
  }

  async untilSynced(hurry: AbortSignal): Promise<void> {
    await this.#early?.untilFlushed(hurry);
  }

  /** Saves the ledger and the positions, and then deletes the segments that every reader has confirmed. */
  readonly saver: Saver = {
    changed: () => this.#retention.schedule(),
    save: () => this.#retention.saveAndTrim(),
  };

  usage(): Usage {
    const space = this.#space;
    space.recountSideFiles();
    const history = this.#historyBytes();
    const room = space.roomWithout(history);
    const problem = this.#failures.problemGiven(room);
    const [bytesPerSecond, unwrittenItems] = [this.#growth.perSecond, this.#early?.heldItems];
    return { bytes: space.bytes, history, room, bytesPerSecond, problem, unwrittenItems };
  }

  /** Applies new limits. The spool's location and its way of syncing cannot change. */
  configure(options: FileStoreOptions): void {
    Object.assign(this.#options, options);
    this.#retention.schedule();
    this.#getUnderCap();
  }

  /** The gaps that start-up has counted, of which no destination has been told. It gives each only once. */
  takeUntold(): Loss[] {
    return this.#ledger.untold.splice(0);
  }

  async start(): Promise<void> {
    await this.#retention.start();
    this.#getUnderCap();
  }

  /** Runs `write` once there is room for `bytes`. The quarantine uses this, since it shares the spool's limits. */
  withRoomFor(bytes: number, write: () => Promise<void>): Promise<void> {
    return this.#writing.run(async () => {
      await this.#room.require(bytes, "upkeep");
      await write().finally(() => this.#space.recountSideFiles());
    });
  }

  /** Writes the state files anew if someone else has deleted or replaced any. */
  restoreFiles(): Promise<void> {
    return this.#writing.run(() => this.#custody.restoreFiles()).catch((error) => this.#failures.report(error));
  }

  /** Waits for the writes under way. Resolves to the records that it has acknowledged and cannot write. */
  async finishWriting(): Promise<NewRecord[]> {
    await this.#groups.idle();
    await this.#early?.flush().catch(() => {});
    await this.#writing.run(async () => {});
    return this.#early?.takeHeld() ?? [];
  }

  /** Call when another spool has the records up to `through`. It saves the positions and deletes those segments. */
  release(through: Sequence): Promise<void> {
    const retention = this.#retention;
    return this.#writing.run(async () => {
      this.#rotation.close();
      await retention.saveAndTrim();
      await retention.withLock(async () => {
        for (const segment of [...this.#spool.segments]) {
          if (segment.lastSeq > through) break;
          await retention.delete(segment);
        }
      });
    });
  }

  async close(): Promise<void> {
    const early = this.#early;
    this.#compaction.stop();
    await early
      ?.flush()
      .catch(() => this.#log.error(`lost ${counted(early.heldItems, "item")}: acknowledged, and never written`));
    await this.#groups.idle();
    await this.#writing.run(async () => {
      this.#ledger.isUnsaved = true;
      await this.#retention.stop();
      if (this.#stream.reservation?.last !== this.#spent.last) await this.#settle().catch(() => {});
    });
    this.#rotation.close();
    this.#spool.close();
    this.#custody.release();
  }

  async #resume({ newest }: Recovered): Promise<void> {
    // After a kill, the end of the segment may be only in the page cache. It is synced before anyone can read it.
    if (newest) await writeSynced(this.#spool.files, newest.segment.path, Buffer.alloc(0));
    if (newest && newest.segment.size < this.#rotation.segmentBytes) this.#writer.resume(newest.segment, newest.tail);
    if (this.#stream.isSaved) return;
    await this.#settle();
    this.#space.recountAll();
  }

  #saveHead(): Promise<void> {
    return this.#stream.saveHead(this.head, this.#writer.lastNumber);
  }

  /** Status must still answer while a segment cannot be read. */
  #historyBytes(): number {
    try {
      return this.#retention.historyBytes;
    } catch (error) {
      if (error instanceof Unreadable) return 0;
      throw error;
    }
  }

  #settle(): Promise<void> {
    return this.#stream.settle(this.#spent, this.#writer.lastNumber);
  }

  async #commit(records: NewRecord[], kind: WriteKind): Promise<void> {
    const next = new Extent().copyFrom(this.#spent);
    const claim = records[0]?.claim;
    // Records that are acknowledged already are written even to a displaced spool, from which they will be moved.
    const requireHome = (): void => {
      if (!this.isAtHome() && kind !== "upkeep") throw new Displaced();
    };
    try {
      const numbered = records.map((record) => next.extend(record));
      const blocks = this.#blocks.encode(numbered, this.#spent.totals);
      if ((!this.#writer.segment || this.#failures.wasLastRefused) && this.#custody.hasLostLock)
        await this.#custody.restoreFiles();
      this.head.hasRoomToSpare = !claim && !this.#space.shortage(blocks.length + SPARE_BYTES, kind);
      // With a stated `file.size`, or a configuration of the original ljd, a segment holds nothing but its blocks.
      const mayAddZeros = this.head.hasRoomToSpare && this.#options.busySegmentBytes !== undefined;
      this.#writer.allowZerosUpTo(mayAddZeros ? this.#rotation.segmentBytes : 0);
      if (!this.head.hasRoomToSpare) await this.#room.require(blocks.length, kind);
      if (!this.#stream.covers(next)) await this.#stream.reserve(this.head, next, this.#writer.lastNumber);
      // These sequences are spent even if the write fails, since some of it may have reached the disk.
      this.#spent.last = next.last;
      await this.#writer.write(blocks, next.last, this.#options.fsync !== "none", requireHome);
      this.#spent.copyFrom(next);
      this.#writer.publish();
      this.ledger.countAccepted(records);
      this.#growth.add(blocks.length);
      if (this.#writer.written % RECOUNT_BYTES < blocks.length && this.#writer.written > RECOUNT_BYTES)
        this.#saveLedgerSoon();
      this.head.publish(next, records);
      this.#rotation.closeIfFull();
      if (!claim && !this.#isStillFullAfter(records)) this.#failures.clear();
    } catch (error) {
      if (error instanceof Displaced) throw error;
      requireHome();
      this.#failures.report(error, claim);
      throw error;
    }
  }

  /** An error may fit the gap that a refused record has left. That is no sign that the spool takes others again. */
  #isStillFullAfter(records: NewRecord[]): boolean {
    const { onFull, protectedSeverity } = this.#options;
    const { wanted } = this.#failures;
    if (wanted === undefined || onFull !== "block") return false;
    return records.some((record) => hasErrors(record, protectedSeverity)) && !!this.#space.shortage(wanted, "ingest");
  }

  /** Frees room if the cap has been lowered. If too little can be freed yet, the next append reports that. */
  #getUnderCap(): void {
    this.#writing.run(async () => this.#space.isOverCap && this.#room.require(0, "ingest")).catch(() => {});
  }

  #saveLedgerSoon(): void {
    this.#ledger.isUnsaved = true;
    this.#retention.schedule();
  }
}
