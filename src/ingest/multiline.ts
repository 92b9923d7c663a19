import { type Event, FILE_PATH, isTruncated, markTruncated } from "../event/event.ts";
import { SOURCE } from "../event/logstash.ts";
import { userRegex } from "../event/options.ts";
import { required, withDefault } from "../options/schema.ts";
import type { OptionsOf } from "../options/section.ts";
import { duration, flag, KIB, size } from "../options/values.ts";
import { monotonicMs } from "../system/clock.ts";
import type { HoldingFilter } from "./filter.ts";

/** Senders whose records are open at once, on a stream that has many. */
const MAX_OPEN = 256;

export const MULTILINE_OPTIONS = {
  start: required(userRegex, "Matches the first line of a record."),
  timeout: withDefault(duration(1), 1000, "A record is complete after this much silence."),
  "max-bytes": withDefault(size("bytes", 1), 256 * KIB, "A longer record is cut and flagged, and goes on as another."),
  "join-orphans": withDefault(flag, false, "Lines that come before any first line make one record, not one each."),
};

interface Open {
  event: Event;
  text: string;
  bytes: number;
  dueAt: number;
}

/** Joins each first line with those that follow it from the same sender. The other keys are the first line's. */
export class Multiline implements HoldingFilter {
  readonly #options: OptionsOf<typeof MULTILINE_OPTIONS>;
  readonly #open = new Map<string, Open>();

  constructor(options: OptionsOf<typeof MULTILINE_OPTIONS>) {
    this.#options = options;
  }

  apply(event: Event, out: Event[]): void {
    const { start, timeout, maxBytes, joinOrphans } = this.#options;
    const { message: line } = event;
    if (typeof line !== "string") return void out.push(event);
    const sender = `${event.host}\0${event.service}\0${event.tag}\0${event.fields.get(FILE_PATH) ?? event.fields.get(SOURCE)}`;
    const open = this.#open.get(sender);
    const isFirst = start.test(line);
    const bytes = Buffer.byteLength(line);
    const dueAt = monotonicMs() + timeout;
    if (open && !isFirst && open.bytes + 1 + bytes <= maxBytes) {
      Object.assign(open, { text: `${open.text}\n${line}`, bytes: open.bytes + 1 + bytes, dueAt });
      if (isTruncated(event)) markTruncated(open.event);
      return;
    }

    if (open && !isFirst) markTruncated(open.event);
    if (open) this.#close(sender, out);
    else if (this.#open.size >= MAX_OPEN) this.release(out, Number.POSITIVE_INFINITY);
    if (line === "") return;
    if (isFirst || open || joinOrphans) this.#open.set(sender, { event, text: line, bytes, dueAt });
    else out.push(event);
  }

  heldFrom(): number {
    return Math.min(...[...this.#open.values()].map(({ event }) => event.position));
  }

  dueAt(): number {
    return Math.min(...[...this.#open.values()].map(({ dueAt }) => dueAt));
  }

  release(out: Event[], dueBy: number): void {
    for (const [sender, { dueAt }] of this.#open) if (dueAt <= dueBy) this.#close(sender, out);
  }

  #close(sender: string, out: Event[]): void {
    const { event, text } = this.#open.get(sender) as Open;
    let end = text.length;
    while (text[end - 1] === "\n") end--;
    this.#open.delete(sender);
    event.message = text.slice(0, end);
    out.push(event);
  }
}
