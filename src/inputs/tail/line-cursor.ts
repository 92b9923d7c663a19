import type { ResumableSource } from "../../ingest/event-packer.ts";
import type { TextReader, TextStream } from "../text/reader.ts";
import type { Slice } from "./open-file.ts";

/** Two NULs in any encoding, which end a line. */
const ZEROS = Buffer.alloc(4);

export interface CursorParts {
  reader: TextReader;
  /** Work that goes on after the call that began it. The input waits for it before it stops. */
  background(work: Promise<void>): void;
}

/** How far a generation has been read, and the stream that turns its bytes into events. */
export class LineCursor {
  /** The next byte to read. */
  offset: number;
  /** The end of the last whole line. The stream holds the bytes between here and `offset`. */
  lineStart: number;
  /** Some of the text was not UTF-8, and no encoding is configured. */
  hasOtherEncoding = false;
  readonly #parts: CursorParts;
  readonly #path: string;
  readonly #source: ResumableSource;
  #stream: TextStream | undefined;

  /** The events carry `path`, and `source` is told as they are stored. */
  constructor(position: number, path: string, source: ResumableSource, parts: CursorParts) {
    this.offset = position;
    this.lineStart = position;
    this.#path = path;
    this.#source = source;
    this.#parts = parts;
  }

  get hasStream(): boolean {
    return this.#stream !== undefined;
  }

  /** It has a stream, in which no filter waits for the lines that may continue an event. */
  get isBetweenEvents(): boolean {
    return this.#stream?.events.isEmpty === true;
  }

  /** Starts a stream if there is none. The file's `firstBytes`, as Latin-1, may hold a byte order mark. */
  stream(firstBytes: string): TextStream {
    if (this.#stream) return this.#stream;
    const { reader } = this.#parts;
    const encoding = byByteOrderMark(reader.options.encoding, firstBytes);
    this.#stream = reader.textStream({ path: this.#path, position: this.offset, encoding, source: this.#source });
    return this.#stream;
  }

  /** Resolves when there is room for more. Undefined if the slice brings nothing. */
  write({ position, bytes }: Slice, firstBytes: string): Promise<void> | undefined {
    const skipsZeros = position > this.offset;
    if (bytes.length === 0 && !skipsZeros) return undefined;
    const stream = this.stream(firstBytes);
    const written = stream.write(skipsZeros ? ZEROS : bytes);
    if (skipsZeros) stream.lines.position = position;
    this.offset = position + bytes.length;
    this.lineStart = stream.lines.position;
    this.hasOtherEncoding ||= stream.lines.hasSeenOtherEncoding;
    return written;
  }

  /** Sends what the stream holds. Half a line is sent only if `isAtEnd`, which says that no more of it was written. */
  endStream(isAtEnd: boolean): void {
    const stream = this.#stream;
    if (!stream) return;
    this.#parts.background(isAtEnd ? stream.end() : stream.events.flush());
    [this.offset, this.lineStart] = [stream.lines.position, stream.lines.position];
    this.#stream = undefined;
  }

  /** Frees a stream that holds nothing. Thousands of idle streams would cost more memory than all else. */
  dropIdleStream(): void {
    if (this.offset === this.lineStart && this.isBetweenEvents) this.#stream = undefined;
  }

  /** Leaves what is unfinished to be read again at the next start. */
  abandon(): void {
    if (this.#stream) this.#parts.background(this.#stream.events.abandon());
  }
}

/** The standard name `utf-16` means little-endian, unless the text's byte order mark says otherwise. */
function byByteOrderMark(encoding: string | undefined, firstBytes: string): string | undefined {
  return encoding === "utf-16le" && firstBytes.startsWith("\xfe\xff") ? "utf-16be" : encoding;
}
