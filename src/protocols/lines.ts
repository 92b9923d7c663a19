import { isAscii } from "node:buffer";
import { Pieces } from "../system/bytes.ts";

const LF = 0x0a;
const CR = 0x0d;
const LONGEST_PREFIX = 11;
const LENGTH_PREFIX = /^([1-9]\d{0,8}) </;
const PART_OF_A_PREFIX = /^[1-9]\d{0,8} ?$/;

/** `position` is the offset in the stream of the line's first byte. */
export type OnLine = (text: string, position: number, isCut: boolean) => void;

export interface Framing {
  maxBytes: number;
  /** As syslog over TCP has it: a message may start with its length, and may end with a NUL. */
  syslog?: boolean;
}

/** Cuts a stream into lines, however its bytes are split. Of a line past the limit it keeps the start. */
export class LineSplitter {
  /** The offset in the stream after the last whole line. */
  position: number;
  readonly #framing: Framing;
  #held = new Pieces();
  /** Of the unfinished line, whether held or past the limit. */
  #unfinished = 0;
  #countedLeft = 0;

  constructor(framing: Framing, position = 0) {
    this.#framing = framing;
    this.position = position;
  }

  get heldBytes(): number {
    return this.#held.length;
  }

  /** It keeps no reference to `given`. `takeLines` may deal with whole lines itself, and says how many bytes it took. */
  push(given: Buffer, onLine: OnLine, takeLines?: (bytes: Buffer) => number): void {
    const { maxBytes, syslog = false } = this.#framing;
    const chunk = syslog && this.#countedLeft === 0 ? this.#withPartOfAPrefix(given) : given;
    // Most logs are ASCII, and then one conversion serves every line.
    const ascii = !takeLines && isAscii(chunk) ? chunk.toString("latin1") : undefined;
    const hasNul = chunk.includes(0);
    for (let at = 0; at < chunk.length; ) {
      if (this.#unfinished === 0 && this.#countedLeft === 0) {
        const taken = takeLines?.(chunk.subarray(at)) ?? 0;
        this.position += taken;
        at = this.#startLine(chunk, at + taken, syslog);
      }
      const isCounted = this.#countedLeft > 0;
      const end = isCounted
        ? at + this.#countedLeft
        : syslog && hasNul
          ? endOfMessage(chunk, at)
          : (ascii?.indexOf("\n", at) ?? chunk.indexOf(LF, at));
      if (end < 0 || end > chunk.length) {
        this.#hold(chunk.subarray(at));
        if (isCounted) this.#countedLeft -= chunk.length - at;
        return;
      }

      const length = this.#unfinished + end - at + (isCounted ? 0 : 1);
      if (this.#unfinished === 0 && end - at <= maxBytes) {
        const textEnd = withoutEnding(chunk, at, end);
        onLine(ascii?.slice(at, textEnd) ?? decoded(chunk, at, textEnd), this.position, false);
      } else {
        this.#hold(chunk.subarray(at, end));
        this.#emitHeld(onLine);
      }
      this.position += length;
      this.#countedLeft = 0;
      at = isCounted ? end : end + 1;
    }
  }

  /** The stream is over, so a line without an ending is whole. */
  end(onLine: OnLine): void {
    const length = this.#unfinished;
    if (length > 0) this.#emitHeld(onLine);
    this.position += length;
  }

  /** Passes over a length, and over the zeros that a truncation or a power cut leaves in front of a line. */
  #startLine(chunk: Buffer, from: number, syslog: boolean): number {
    let at = from;
    while (chunk[at] === 0) at++;
    const first = chunk[at] ?? 0;
    const length =
      syslog &&
      first >= 0x31 &&
      first <= 0x39 &&
      LENGTH_PREFIX.exec(chunk.toString("latin1", at, at + LONGEST_PREFIX))?.[1];
    if (length) {
      this.#countedLeft = Number(length);
      at += length.length + 1;
    }
    this.position += at - from;
    return at;
  }

  #withPartOfAPrefix(chunk: Buffer): Buffer {
    const held = this.#held.joined();
    if (
      held.length !== this.#unfinished ||
      held.length >= LONGEST_PREFIX ||
      !PART_OF_A_PREFIX.test(held.toString("latin1"))
    )
      return chunk;
    [this.#held, this.#unfinished] = [new Pieces(), 0];
    return Buffer.concat([held, chunk]);
  }

  #hold(bytes: Buffer): void {
    // A little more than the limit shows whether a character, or only the line ending, lies across it.
    const room = Math.max(this.#framing.maxBytes + 2, LONGEST_PREFIX) - this.#held.length;
    if (room > 0 && bytes.length > 0) this.#held.add(Buffer.from(bytes.subarray(0, room)));
    this.#unfinished += bytes.length;
  }

  #emitHeld(onLine: OnLine): void {
    const held = this.#held.joined();
    let end = held.length === this.#unfinished ? withoutEnding(held, 0, held.length) : held.length;
    const isCut = end > this.#framing.maxBytes;
    if (isCut) for (end = this.#framing.maxBytes; end > 0 && (held.readUInt8(end) & 0xc0) === 0x80; ) end--;
    [this.#held, this.#unfinished] = [new Pieces(), 0];
    onLine(decoded(held, 0, end), this.position, isCut);
  }
}

function endOfMessage(chunk: Buffer, from: number): number {
  for (let at = from; at < chunk.length; at++) if (chunk[at] === LF || chunk[at] === 0) return at;
  return -1;
}

function withoutEnding(bytes: Buffer, start: number, end: number): number {
  let at = end;
  if (at > start && bytes[at - 1] === LF) at--;
  return at > start && bytes[at - 1] === CR ? at - 1 : at;
}

function decoded(bytes: Buffer, start: number, end: number): string {
  const text = bytes.toString("utf8", start, end);
  return text.startsWith("\ufeff") ? text.slice(1) : text;
}
