// The audit's own record of every line, which is compared with what the daemon says of itself.
import assert from "node:assert/strict";
import { noise } from "../../support/basics.ts";

const PADDING = noise(8000);

export class Books {
  /** The loss notices that the destination has been sent. */
  notices = [];
  #written = [];
  #arrived = new Set();
  #made = 0;
  /** By input, in the latest status. */
  #gapsSeen = {};

  /** Has `source` write so many new lines. Returns whether it took them. */
  async write(source, count, bytes) {
    const lines = Array.from({ length: count }, () => {
      const start = (++this.#made * 97) % (PADDING.length - bytes);
      const text = `${source.name}-${this.#made} ${PADDING.slice(start, start + bytes)}`;
      return { text, input: source.name, gapsBefore: this.#gapsSeen[source.name] ?? 0, isDestroyed: false };
    });
    const isTaken = await source.write(lines);
    if (isTaken) this.#written.push(...lines);
    return isTaken;
  }

  receive(texts) {
    for (const text of texts) {
      if (text.startsWith("lost ")) this.notices.push(text);
      else this.#arrived.add(text);
    }
  }

  get missing() {
    return this.#written.filter(({ text }) => !this.#arrived.has(text));
  }

  get summary() {
    return { written: this.#written.length, missing: this.missing.length };
  }

  noteGaps({ inputs }) {
    for (const { name, gaps = 0 } of inputs) this.#gapsSeen[name] = gaps;
  }

  /**
   * The missing lines that `status` does not account for. A gap covers only a line that no longer exists at its source,
   * and only if the gap was counted after the line was written. Every other line needs a counted loss of its own.
   */
  unexplainedBy({ inputs, sinks }) {
    const byName = Object.fromEntries(inputs.map(({ name, gaps = 0, lost }) => [name, { gaps, lost }]));
    // The spool that was used before a late mount can fill up too.
    let lostInSpool = sinks[0].lost + (byName["_former-spool"]?.lost ?? 0);
    return this.missing.filter(({ input, isDestroyed, gapsBefore }) => {
      if (isDestroyed && byName[input].gaps > gapsBefore) return false;
      return byName[input].lost-- <= 0 && lostInSpool-- <= 0;
    });
  }

  /** A line that arrived and was never written was cut, joined or altered. Refused OTLP requests may arrive all the same. */
  assertNothingAltered() {
    const known = new Set(this.#written.map(({ text }) => text));
    assert.deepEqual(
      [...this.#arrived].filter((text) => !known.has(text) && !text.startsWith("otlp-http-")),
      [],
    );
  }
}
