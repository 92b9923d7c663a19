// Changes the attributes of a request of any signal. Every byte outside a changed attribute stays as it came.
import { isDeepStrictEqual } from "node:util";
import type { Condition } from "../event/condition.ts";
import { type Event, type Fields, newEvent, type Value } from "../event/event.ts";
import { takeRegexStall } from "../options/user-regex.ts";
import { ByteReader, ByteWriter } from "../system/bytes.ts";
import { nextTurn } from "../system/waiting.ts";
import { eventOfResource } from "./log-parts.ts";
import { childOf, DELIMITED, skipValue, tag } from "./protobuf.ts";
import { type Field, type Message, REQUEST } from "./schema.ts";
import type { Signal } from "./signal.ts";
import { readAttribute, readAttributes, writeAttribute } from "./values.ts";

/** What a filter does to data that is never decoded into events: metrics, spans, and the scopes of log records. */
export interface Mask {
  /** The attribute's new value, or undefined to remove it. */
  attribute(key: string, value: Value, isOfResource: boolean): Value | undefined;
  /** For the name of a span or of its event, and for a span's status message. */
  text?(text: string): string;
}

export interface Masking {
  mask: Mask;
  /** Takes over for an item on which `mask` or `when` has thrown. It must not throw, or make anything longer. */
  fallback: Mask;
  when?: Condition;
  failed(error: unknown): void;
}

const TEXTS = new Set(["Span.name", "Span.Event.name", "Status.message"]);
const ITEMS_PER_TURN = 1000;
/** When an item grows, the length prefixes of its scope and its resource can grow by this many bytes. */
const LENGTH_BYTES = 8;

/** Goes through a message's strings and inner messages. It makes a copy only once one of them is replaced. */
class Editor {
  readonly #type: Message;
  readonly #reader: ByteReader;
  #out: ByteWriter | undefined;
  #copiedTo = 0;
  #fieldStart = 0;

  constructor(type: Message, bytes: Buffer) {
    this.#type = type;
    this.#reader = new ByteReader(bytes);
  }

  *fields(): Generator<[Field, Buffer]> {
    for (const reader = this.#reader; !reader.done; ) {
      this.#fieldStart = reader.offset;
      const found = reader.varint();
      const field = this.#type.byNumber[found >>> 3];
      if (field?.wireType === DELIMITED) yield [field, reader.prefixed()];
      else skipValue(reader, found & 7);
    }
  }

  /** Leaves out the current field, and gives the writer for whatever takes its place. */
  cut(): ByteWriter {
    const { bytes, offset } = this.#reader;
    this.#out ??= new ByteWriter(bytes.length);
    this.#out.raw(bytes.subarray(this.#copiedTo, this.#fieldStart));
    this.#copiedTo = offset;
    return this.#out;
  }

  replace({ number }: Field, old: Buffer, content: Buffer): void {
    if (content !== old) this.cut().varint(tag(number, DELIMITED)).prefixed(content);
  }

  /** The very buffer that it was given, if nothing was replaced. */
  result(): Buffer {
    const { bytes } = this.#reader;
    return this.#out?.raw(bytes.subarray(this.#copiedTo)).written() ?? bytes;
  }
}

const holdsAttributes = (field: Field): boolean => field.message?.name === "KeyValue";

/** Says whether the mask applies to a message. */
type Predicate = (type: Message, bytes: Buffer) => boolean;

const ALWAYS: Predicate = () => true;

/** A condition sees a message's attributes as an event's fields. */
function predicateOf(when: Condition, origin: Event): Predicate {
  return (type, bytes) => {
    if (![...type.byName.values()].some(holdsAttributes)) return false;
    const event = newEvent(null, origin);
    for (const [field, content] of new Editor(type, bytes).fields())
      if (holdsAttributes(field)) readAttribute(new ByteReader(content), event.fields);
    return when(event);
  };
}

function masked(type: Message, bytes: Buffer, mask: Mask, predicate: Predicate): Buffer {
  const editor = new Editor(type, bytes);
  const applies = predicate(type, bytes);
  // Once a span or a data point matches, its events and exemplars are masked too. A metric's points are tested one by one.
  const innerPredicate = applies && type.byName.has("attributes") ? ALWAYS : predicate;
  for (const [field, content] of editor.fields()) {
    if (holdsAttributes(field)) {
      if (applies) maskAttribute(editor, field, content, mask, type.name === "Resource");
    } else if (field.message) {
      editor.replace(field, content, masked(field.message, content, mask, innerPredicate));
    } else if (applies && mask.text && TEXTS.has(`${type.name}.${field.name}`)) {
      const text = content.toString();
      const changed = mask.text(text);
      if (changed !== text) editor.replace(field, content, Buffer.from(changed));
    }
  }
  return editor.result();
}

function maskAttribute(editor: Editor, field: Field, content: Buffer, mask: Mask, isOfResource: boolean): void {
  const attribute: Fields = new Map();
  readAttribute(new ByteReader(content), attribute);
  for (const [key, value] of attribute) {
    const changed = mask.attribute(key, value, isOfResource);
    if (changed === undefined) editor.cut();
    else if (changed !== value && !isDeepStrictEqual(changed, value))
      writeAttribute(editor.cut(), field.number, key, changed);
  }
}

const SCOPE_LOGS = REQUEST.logs.byName.get("resourceLogs")?.message?.byName.get("scopeLogs")?.message as Message;

/** For the `scope` of an event's envelope. It gives the same bytes back if nothing changes. */
export function maskScope(scope: Uint8Array, mask: Mask): Uint8Array {
  const bytes = Buffer.from(scope.buffer, scope.byteOffset, scope.length);
  const result = masked(SCOPE_LOGS, bytes, mask, ALWAYS);
  return result === bytes ? scope : result;
}

/** For a request that `summarize` has accepted. One item is worked on at a time, and the result fits in `maxBytes`. */
export async function maskRequest(
  signal: Signal,
  request: Buffer,
  { mask, fallback, when, failed }: Masking,
  maxBytes: number,
): Promise<Buffer> {
  let room = maxBytes - request.length;
  let items = 0;
  let predicate = ALWAYS;

  const maskPart = (type: Message, bytes: Buffer): Buffer => {
    try {
      const result = masked(type, bytes, mask, predicate);
      const growth = result.length > bytes.length ? result.length - bytes.length + LENGTH_BYTES : 0;
      if (growth > Math.max(0, room)) throw new Error("the result would be too large to store");
      room -= growth;
      return result;
    } catch (error) {
      failed(error);
      return masked(type, bytes, fallback, ALWAYS);
    }
  };

  // A container is the request, or a message such as ResourceSpans or ScopeSpans. It holds further containers, and the
  // parts that are masked whole: a Resource, an InstrumentationScope or an item.
  const maskContainer = async (type: Message, bytes: Buffer): Promise<Buffer> => {
    if (when && type.byName.has("resource"))
      predicate = predicateOf(when, eventOfResource(readAttributes(new ByteReader(childOf(bytes, 1)))));
    const editor = new Editor(type, bytes);
    for (const [field, content] of editor.fields()) {
      if (!field.message) continue;
      const isContainer = field.repeated && field.role !== "item";
      const result = isContainer ? await maskContainer(field.message, content) : maskPart(field.message, content);
      editor.replace(field, content, result);
      if (++items % ITEMS_PER_TURN === 0 || takeRegexStall()) await nextTurn();
    }
    return editor.result();
  };

  return maskContainer(REQUEST[signal], request);
}
