import { type FSWatcher, fstatSync, watch } from "node:fs";
import type { ResumableSource } from "../../ingest/event-packer.ts";
import { unitBytesOf } from "../../protocols/lines.ts";
import { monotonicMs } from "../../system/clock.ts";
import type { Checkpoint, TailState } from "./checkpoint.ts";
import { compressionOf } from "./compressed.ts";
import { closedDescriptor, type DescriptorHolder, tookDescriptor } from "./descriptors.ts";
import { factsOf, isSameTime, openExactly, statOf } from "./disk.ts";
import { extended, type Fingerprint, fingerprintAt, firstBytesOf, holds, SAMPLE_BYTES } from "./fingerprint.ts";
import { type CursorParts, LineCursor } from "./line-cursor.ts";
import { CompressedFile, PlainFile } from "./open-file.ts";
import type { FoundFile } from "./survey.ts";
import { endOfText } from "./zeros.ts";

/** For this long after a log's first bytes are seen, an unknown file beside it may be a generation that came before. */
const YOUNG_MS = 5000;

export interface GenerationParts extends CursorParts {
  state: TailState;
  /** Its file may have grown, moved or gone. */
  changed(generation: Generation): void;
  /** An open file no longer holds what it did. */
  truncated(): void;
}

/**
 * `displaced`: the file is no longer where it was, or holds something else.
 * `unreadable`: the rest is in a compressed file that cannot be unpacked.
 * `written` resolves when there is room for more.
 */
export type ReadResult = "displaced" | "unreadable" | { written?: Promise<void> };

/**
 * One stretch of a log, between two rotations. It stays the same while its file is renamed, copied or compressed.
 *
 * Three positions in it advance in turn. With a full store they may be: 9,000 bytes are known to exist (the checkpoint's
 * fingerprint), 5,000 have been read (the cursor), and 4,000 are stored (the checkpoint's `resumeAt`).
 */
export class Generation implements DescriptorHolder, ResumableSource {
  readonly key: string;
  readonly checkpoint: Checkpoint;
  /** Where it is, as of the last survey. Undefined if it is not found, though it may still be open. */
  file: FoundFile | undefined;
  /** It may have bytes to read. */
  isDue = false;
  /** It has left the disk, and nothing more will be read. */
  isGone: boolean;
  /** Lines may have been added that logjet has not seen, and that a truncation or a deletion would have taken. */
  mayHaveGrown = true;
  /** When it last grew or moved. */
  activeAt = monotonicMs();
  /** The file ends in NULs, which its writer may yet fill with lines. */
  endsInZeros = false;
  readonly #parts: GenerationParts;
  readonly #cursor: LineCursor;
  #plain: PlainFile | undefined;
  #compressed: CompressedFile | undefined;
  #watcher: FSWatcher | undefined;
  #isWatchPaused = false;
  #seenSize = -1;
  /** Of its content, as Latin-1. */
  #firstBytes = "";
  /** When its first bytes were seen. */
  #contentSince = Number.NEGATIVE_INFINITY;
  /** How many changes the kernel has announced since the file was closed. */
  #changesWhileClosed = 0;
  #isForgotten = false;

  constructor(key: string, checkpoint: Checkpoint, parts: GenerationParts, isYoung = false) {
    this.key = key;
    this.checkpoint = checkpoint;
    this.isGone = checkpoint.isGone ?? false;
    this.#parts = parts;
    this.#cursor = new LineCursor(checkpoint.resumeAt, checkpoint.path, this, parts);
    if (isYoung) this.#contentSince = monotonicMs();
  }

  get isOpen(): boolean {
    return this.#plain !== undefined;
  }

  get openFile(): PlainFile | undefined {
    return this.#plain;
  }

  get hasOtherEncoding(): boolean {
    return this.#cursor.hasOtherEncoding;
  }

  get isUnpacking(): boolean {
    return this.#compressed !== undefined;
  }

  get needsUnpacking(): boolean {
    return !this.isOpen && this.checkpoint.packed !== undefined && this.unreadBytes > 0;
  }

  /** It can grow, and the kernel would not say so. */
  get isUnwatched(): boolean {
    return this.#canGrow && !this.#watcher;
  }

  /** It can be read on a timer for now. It cannot while a filter waits for the lines that may continue an event. */
  get canGoUnwatched(): boolean {
    const isWatchable = this.#watcher !== undefined || this.#isWatchPaused;
    return isWatchable && this.isOpen && this.file?.isLive === true && this.#cursor.isBetweenEvents;
  }

  /** Its content has been known for a while, so a rotation since then would have shown. */
  get isEstablished(): boolean {
    return this.checkpoint.fingerprint.offset > 0 && monotonicMs() - this.#contentSince > YOUNG_MS;
  }

  /** How many of the bytes that are known to exist have not been read. A line that was read in part counts whole. */
  get unreadBytes(): number {
    const { fingerprint, isSkipped } = this.checkpoint;
    return isSkipped || this.#cursor.offset >= fingerprint.offset ? 0 : fingerprint.offset - this.#cursor.lineStart;
  }

  /** Whether it has lines that are not stored yet. It asks the disk. */
  get isBehind(): boolean {
    if (this.checkpoint.resumeAt < this.#cursor.lineStart) return true;
    return !this.isGone && (this.isDue || this.unreadBytes > 0 || this.#hasChangedOnDisk);
  }

  get #hasChangedOnDisk(): boolean {
    if (!this.file || !this.#canGrow) return false;
    const stats = statOf(this.file.location);
    return !stats || !this.#isAsSeen(factsOf(this.file.location, stats));
  }

  get #canGrow(): boolean {
    return this.file !== undefined && !this.checkpoint.packed && !this.checkpoint.isSkipped;
  }

  /** Whether the file is surely this generation's, with no need to look into it. */
  isStill(file: FoundFile): boolean {
    if (!this.file) return false;
    if (this.#canGrow) return this.isOpen || this.#isAsSeen(file);
    return file.size === this.file.size && file.modifiedMs === this.file.modifiedMs;
  }

  /** Whether its content begins as `bytes` do. That is known only if its file has been open in this run. */
  startsWith(bytes: Buffer): boolean {
    const shared = Math.min(bytes.length, this.#firstBytes.length);
    return shared > 0 && this.#firstBytes.startsWith(bytes.toString("latin1", 0, shared));
  }

  /** Goes on in `file`. `content` is how far that reaches, and `packed` is set if it is compressed. */
  moveTo(file: FoundFile, content?: Fingerprint, packed = this.checkpoint.packed): void {
    const { checkpoint } = this;
    const { location, inode, bornMs, modifiedMs } = file;
    const isRotated = !file.isLive || packed !== undefined;
    const hasMoved = !this.file || inode !== checkpoint.inode || location !== checkpoint.location;
    const isUnchanged = !hasMoved && !content && isRotated === checkpoint.isRotated;
    [this.file, this.mayHaveGrown, this.#changesWhileClosed] = [file, false, 0];
    if (isUnchanged) return;

    // A deleted file stays open beside its compressed copy, since its writer may not have left it yet.
    if (inode !== checkpoint.inode && !packed) this.release();
    if (content && (!this.isOpen || !packed)) this.#setFingerprint(content);
    if (!this.isOpen) [checkpoint.modifiedMs, this.#seenSize] = [modifiedMs, file.size];
    Object.assign(checkpoint, { location, inode, bornMs, isRotated, packed, isGone: undefined });
    [this.isGone, this.activeAt] = [false, monotonicMs()];
    this.isDue = !checkpoint.isSkipped;
    this.save();
  }

  /** For one that is deleted and still open, once another file has its name. */
  markRotated(): void {
    this.checkpoint.isRotated = true;
    this.save();
  }

  /** Opens a file that can grow, if it is not watched yet, so that no rotation can take it away unseen. */
  attend(): void {
    if (this.isUnwatched && !this.isOpen && !this.#open()) this.#parts.changed(this);
  }

  /** Until `resumeWatch`, it may grow unseen, so a truncation counts as a gap unless a copy is found. */
  pauseWatch(): void {
    this.#watcher?.close();
    [this.#watcher, this.#isWatchPaused, this.mayHaveGrown] = [undefined, true, true];
  }

  resumeWatch(): void {
    if (!this.#isWatchPaused) return;
    this.#isWatchPaused = false;
    if (this.#plain) this.#watch(this.#plain.fd);
    this.#parts.changed(this);
  }

  /** Notes how far the file reaches, without reading its lines. False if it is displaced. */
  observe(): boolean {
    if (!this.isOpen && !this.#canGrow) return true;
    const fd = this.#open()?.fd;
    if (fd === undefined) return false;
    const { size, mtimeMs } = fstatSync(fd);
    const before = this.checkpoint.fingerprint;
    const end = size > before.offset ? endOfText(fd, size) : 0;
    const reached = end > before.offset ? fingerprintAt(fd, end) : before;
    if (!this.#confirm(fd, size, mtimeMs)) return false;
    if (!reached || reached === before) return true;
    this.#setFingerprint(reached);
    this.isDue = true;
    if (before.offset < SAMPLE_BYTES) this.save();
    return true;
  }

  /** Reads one slice, and clears `isDue` if that was the last. */
  async read(): Promise<ReadResult> {
    this.isDue = false;
    if (!this.isOpen && !this.#canGrow) return this.#readCompressed();
    const plain = this.#open();
    if (!plain) return "displaced";
    const { size, mtimeMs, nlink } = fstatSync(plain.fd);
    const { fingerprint } = this.checkpoint;
    // A new stream needs the first bytes, for their byte order mark.
    if ((size === this.#cursor.offset || !this.#cursor.hasStream) && !this.#confirm(plain.fd, size, mtimeMs))
      return "displaced";
    if (size === this.#cursor.offset) return nlink === 0 && this.#canGrow ? "displaced" : {};

    const { sliceBytes } = this.#cursor.stream(this.#firstBytes);
    const unitBytes = unitBytesOf(this.#parts.reader.options.encoding);
    const slice = plain.read(this.#cursor.offset, sliceBytes, unitBytes, this.#cursor.offset < fingerprint.offset);
    // After the read, so that the bytes cannot be of a content that came in between.
    if (!this.#confirm(plain.fd, size, mtimeMs)) return "displaced";
    const end = slice.position + slice.bytes.length;
    if (end > fingerprint.offset) this.#setFingerprint(extended(fingerprint, slice.bytes, slice.position));
    // The fingerprint covers NULs at the end, which a writer may yet overwrite.
    else if (slice.isLast && end < fingerprint.offset)
      this.#setFingerprint(fingerprintAt(plain.fd, end) ?? fingerprint);
    // If the file is taken away before the rest is read, the fingerprint must show that there was a rest.
    if (!slice.isLast && end >= fingerprint.offset && !this.observe()) return "displaced";
    this.endsInZeros = slice.isLast && size - end > 1;
    this.isDue = !slice.isLast;
    return { written: this.#cursor.write(slice, this.#firstBytes) };
  }

  yieldDescriptor(): void {
    if (!this.#plain || !this.#canGrow || this.#plain.isDeleted) return;
    this.resumeWatch();
    this.#closeFile();
    this.#cursor.dropIdleStream();
  }

  /** Lets go of a file that is not expected to grow. A last line without an ending is whole now. */
  rest(): void {
    if (this.#canGrow) this.#closeFile();
    else this.release();
    if (this.unreadBytes === 0) this.#endStream();
    else this.isDue = true;
  }

  /** Lets go of the file for good. The lines go on in a copy, if there is one. */
  release(): void {
    this.#closeFile();
    this.#watcher?.close();
    [this.#watcher, this.#isWatchPaused, this.endsInZeros] = [undefined, false, false];
  }

  /** Nothing more can be read. `isCounted` says that a gap covers whatever is not stored. */
  retire(isCounted: boolean): void {
    this.release();
    this.#endStream();
    [this.file, this.isGone, this.isDue] = [undefined, true, false];
    if (isCounted) this.checkpoint.isGone = true;
    this.save();
  }

  /** Passes over the unread bytes, which a gap covers. */
  skipRest(): void {
    this.release();
    this.#endStream();
    this.#cursor.offset = this.checkpoint.fingerprint.offset;
    this.checkpoint.isSkipped = true;
    this.save();
  }

  /** Removes its checkpoint. */
  forget(): void {
    this.release();
    this.#isForgotten = true;
    this.#parts.state.remove(this.key);
  }

  /** What is unfinished is left to be read again at the next start. */
  stop(): void {
    this.release();
    if (this.unreadBytes > 0) this.save();
    this.#cursor.abandon();
  }

  /** The lines before `position` are safe in the store. */
  stored(position: number): void {
    const { checkpoint } = this;
    checkpoint.resumeAt = Math.max(checkpoint.resumeAt, Math.min(position, checkpoint.fingerprint.offset));
    this.save();
  }

  save(): void {
    const { checkpoint } = this;
    // Until its last lines are stored, a crash would lose them, and the next start must count that.
    if (this.isGone && checkpoint.resumeAt >= this.#cursor.lineStart) checkpoint.isGone = true;
    if (!this.#isForgotten) this.#parts.state.save(this.key, checkpoint);
  }

  #isAsSeen({ inode, size, modifiedMs }: Pick<FoundFile, "inode" | "size" | "modifiedMs">): boolean {
    const { checkpoint } = this;
    return inode === checkpoint.inode && size === this.#seenSize && isSameTime(modifiedMs, checkpoint.modifiedMs);
  }

  #setFingerprint(fingerprint: Fingerprint): void {
    const { checkpoint } = this;
    if (checkpoint.fingerprint.offset === 0) this.#contentSince = monotonicMs();
    checkpoint.fingerprint = fingerprint;
    this.activeAt = monotonicMs();
    if (fingerprint.offset >= this.#cursor.offset) return;
    // The copy ends before the offset that was reached in its original.
    this.#endStream();
    [this.#cursor.offset, this.#cursor.lineStart] = [fingerprint.offset, fingerprint.offset];
    checkpoint.resumeAt = Math.min(checkpoint.resumeAt, fingerprint.offset);
  }

  /** Whether the open file still has the known content. If not, it is let go. */
  #confirm(fd: number, size: number, modifiedMs: number): boolean {
    const firstBytes = this.#firstBytes.length < SAMPLE_BYTES ? firstBytesOf(fd).toString("latin1") : this.#firstBytes;
    if (!holds(fd, this.checkpoint.fingerprint)) {
      this.release();
      this.file = undefined;
      this.#parts.truncated();
      return false;
    }
    [this.#firstBytes, this.#seenSize, this.checkpoint.modifiedMs] = [firstBytes, size, modifiedMs];
    [this.mayHaveGrown, this.#changesWhileClosed] = [this.#isWatchPaused, 0];
    return true;
  }

  #open(): PlainFile | undefined {
    if (this.#plain || !this.file) return this.#plain;
    const fd = openExactly(this.file);
    if (fd === undefined) return undefined;
    this.#plain = new PlainFile(fd, this.file.inode);
    tookDescriptor(this);
    this.#watch(fd);
    return this.#plain;
  }

  #watch(fd: number): void {
    try {
      // Through the descriptor, so that it is this very file whatever its name has become. It outlasts the descriptor.
      this.#watcher ??= watch(`/proc/self/fd/${fd}`, (kind) => this.#onEvent(kind)).on("error", () => this.#onEvent());
    } catch {
      // The kernel has no more watches to give, so the file is polled.
    }
  }

  #onEvent(kind?: string): void {
    // To delete a closed file is one change. A second means that it was written to first.
    if (kind === "change" && !this.isOpen && ++this.#changesWhileClosed > 1) this.mayHaveGrown = true;
    this.#parts.changed(this);
  }

  #closeFile(): void {
    this.#plain?.close();
    if (this.#compressed) this.#parts.background(this.#compressed.close());
    [this.#plain, this.#compressed] = [undefined, undefined];
    closedDescriptor(this);
  }

  async #readCompressed(): Promise<ReadResult> {
    if (this.unreadBytes > 0 && !this.#compressed) {
      const fd = this.file && openExactly(this.file);
      if (fd === undefined) return "displaced";
      this.#compressed = new CompressedFile(fd, compressionOf(firstBytesOf(fd)) ?? "other");
    }
    const slice = await this.#compressed?.read(this.#cursor.offset).catch(() => undefined);
    this.#firstBytes ||= this.#compressed?.firstBytes ?? "";
    const written = slice && this.#cursor.write(slice, this.#firstBytes);
    if (this.unreadBytes === 0) this.rest();
    else if (!slice || slice.isLast) return "unreadable";
    else this.isDue = true;
    return { written };
  }

  #endStream(): void {
    this.#cursor.endStream(this.unreadBytes === 0);
  }
}
