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

const HIGHEST_SEVERITY = 24;
const HIGHEST_TAG = 2 ** 32 - 1;

/** Validates an export request in one pass over its tags, building no objects. Throws `Malformed`. */
export function summarize(signal: Signal, payload: Buffer): Summary {
  const walk = new Walk(payload);
  walk.message(REQUEST[signal], 1);
  return { items: walk.items, time: walk.time || walk.observedTime, severity: walk.severity };
}

/** The time of each item of a request that `summarize` has accepted; 0 for an item that has none. */
export function itemTimes(signal: Signal, payload: Buffer): bigint[] {
  const itemType = REQUEST[signal].byNumber[1]?.message?.byNumber[2]?.message?.byNumber[2]?.message as Message;
  const scopes = childrenOf(payload, 1).flatMap((group) => childrenOf(group, 2));
  return scopes
    .flatMap((scope) => childrenOf(scope, 2))
    .map((item) => {
      const walk = new Walk(item);
      walk.message(itemType, 1);
      return walk.time || walk.observedTime;
    });
}

class Walk extends ByteReader {
  items = 0;
  time = 0n;
  observedTime = 0n;
  severity = 0;

  message(type: Message, depth: number): void {
    if (depth > MAX_DEPTH) throw new Malformed(`messages are nested more than ${MAX_DEPTH} deep`);
    const end = this.end;
    while (this.offset < end) {
      const tag = this.varint();
      if (tag < 8 || tag > HIGHEST_TAG) throw new Malformed(`${type.name} has a field with an impossible number`);
      const field = type.byNumber[tag >>> 3];
      const wireType = tag & 7;
      if (field === undefined) skipValue(this, wireType);
      else if (wireType !== field.wireType) this.#packed(type, field, wireType);
      else if (field.message !== undefined) {
        if (field.role === "item") this.items++;
        const start = this.skip(this.varint());
        this.end = this.offset;
        this.offset = start;
        this.message(field.message, depth + 1);
        this.end = end;
      } else if (field.role === undefined) skipValue(this, wireType);
      else this.#note(field);
    }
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
