import { ByteReader, Malformed } from "../system/bytes.ts";
import { childrenOf, DELIMITED, skipValue } from "./protobuf.ts";
import { type Field, MAX_DEPTH, type Message, REQUEST } from "./schema.ts";
import type { Signal } from "./signal.ts";

export interface Summary {
  /** Log records, metrics or spans. */
  items: number;
  /** The first timestamp in Unix nanoseconds, or 0 if there is none. */
  time: bigint;
  /** The highest severity number, or 0 if there is none. */
  severity: number;
}

export const HIGHEST_SEVERITY = 24;
const HIGHEST_TAG = 2 ** 32 - 1;

/** Validates an export request in one pass over its tags, building no objects. Throws `Malformed`. */
export function summarize(signal: Signal, payload: Buffer): Summary {
  const walk = new Walk(payload).message(REQUEST[signal], 0, payload.length, 1);
  return { items: walk.items, time: walk.time || walk.observedTime, severity: walk.severity };
}

/** The time of each item of a request that `summarize` has accepted; 0 for an item that has none. */
export function itemTimes(signal: Signal, payload: Buffer): bigint[] {
  const itemType = REQUEST[signal].byNumber[1]?.message?.byNumber[2]?.message?.byNumber[2]?.message as Message;
  const scopes = childrenOf(payload, 1).flatMap((group) => childrenOf(group, 2));
  return scopes
    .flatMap((scope) => childrenOf(scope, 2))
    .map((item) => {
      const walk = new Walk(item).message(itemType, 0, item.length, 1);
      return walk.time || walk.observedTime;
    });
}

class Walk extends ByteReader {
  items = 0;
  time = 0n;
  observedTime = 0n;
  severity = 0;

  message(type: Message, start: number, end: number, depth: number): this {
    if (depth > MAX_DEPTH) throw new Malformed(`messages are nested more than ${MAX_DEPTH} deep`);
    const { bytes } = this;
    const { delimitedByTag } = type;
    for (let at = start; at < end; ) {
      // Nine fields in ten are a string or a message with a one-byte tag and length. This takes half the time for them.
      const length = at + 1 < end ? (bytes[at + 1] as number) : 0x80;
      const next = at + 2 + length;
      const inner = length < 0x80 && next <= end ? delimitedByTag[bytes[at] as number] : undefined;
      if (inner) this.message(inner, at + 2, next, depth + 1);
      at = inner === undefined ? this.#field(type, at, end, depth) : next;
    }
    return this;
  }

  /** Any field at all. Returns where it ends. */
  #field(type: Message, start: number, end: number, depth: number): number {
    this.offset = start;
    this.end = end;
    const tag = this.varint();
    if (tag < 8 || tag > HIGHEST_TAG) throw new Malformed(`${type.name} has a field with an impossible number`);
    const field = type.byNumber[tag >>> 3];
    const wireType = tag & 7;
    if (field === undefined) skipValue(this, wireType);
    else if (wireType !== field.wireType) this.#packed(type, field, wireType);
    else if (field.message !== undefined) {
      if (field.role === "item") this.items++;
      const innerStart = this.skip(this.varint());
      const innerEnd = this.offset;
      this.message(field.message, innerStart, innerEnd, depth + 1);
      return innerEnd;
    } else if (field.role === undefined) skipValue(this, wireType);
    else this.#note(field);
    return this.offset;
  }

  #packed(type: Message, field: Field, wireType: number): void {
    if (!field.repeated || wireType !== DELIMITED) throw new Malformed(`${type.name}.${field.name} has the wrong type`);
    for (const values = this.nested(); !values.done; ) skipValue(values, field.wireType);
  }

  #note({ role }: Field): void {
    if (role === "severity") {
      const severity = this.varint();
      if (severity > this.severity && severity <= HIGHEST_SEVERITY) this.severity = severity;
    } else if (role === "time" && this.time === 0n) this.time = this.uint64();
    else if (role === "observed-time" && this.observedTime === 0n) this.observedTime = this.uint64();
    else this.skip(8);
  }
}
