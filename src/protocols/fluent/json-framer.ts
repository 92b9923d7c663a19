import { Malformed, TooLarge } from "../../system/bytes.ts";

const [QUOTE, BACKSLASH] = [0x22, 0x5c];

/** With this bit set, a square bracket is a brace. */
const BRACE_BIT = 0x20;
const [OPEN, CLOSE] = [0x7b, 0x7d];

export const startsJson = (byte: number): boolean => (byte | BRACE_BIT) === OPEN;

/** Finds where each top-level array or object of a stream ends, however its bytes are split. */
export class JsonFramer {
  #depth = 0;
  #length = 0;
  #isInString = false;
  #isEscaped = false;

  /** The offset after the value that is under way, or -1 if it goes on. White space between values is one too. */
  endIn(bytes: Buffer, from: number, maxBytes: number): number {
    for (let at = from; at < bytes.length; at++) {
      const byte = bytes[at] as number;
      if (++this.#length > maxBytes) throw new TooLarge();
      if (this.#isInString) {
        this.#isInString = this.#isEscaped || byte !== QUOTE;
        this.#isEscaped = !this.#isEscaped && byte === BACKSLASH;
      } else if (startsJson(byte)) this.#depth++;
      else if (this.#depth === 0 && byte > 0x20) throw new Malformed("this is not a JSON array or object");
      else if ((byte | BRACE_BIT) === CLOSE) this.#depth--;
      else this.#isInString = byte === QUOTE;
      if (this.#depth > 0) continue;
      this.#length = 0;
      return at + 1;
    }
    return -1;
  }
}
