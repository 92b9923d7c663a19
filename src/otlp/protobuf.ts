import { ByteReader, type ByteWriter, Malformed, Pieces } from "../system/bytes.ts";

export const VARINT = 0;
export const FIXED64 = 1;
export const DELIMITED = 2;
const FIXED32 = 5;

export function tag(field: number, wireType: number): number {
  return field * 8 + wireType;
}

export function skipValue(reader: ByteReader, wireType: number): void {
  if (wireType === DELIMITED) reader.skip(reader.varint());
  else if (wireType === VARINT) reader.varint();
  else if (wireType === FIXED64) reader.skip(8);
  else if (wireType === FIXED32) reader.skip(4);
  else throw new Malformed(`wire type ${wireType} is not used in OTLP`);
}

/** One field of a message, as views of the message's bytes. */
class RawField {
  readonly tag: number;
  readonly #bytes: Buffer;
  readonly #start: number;
  readonly #valueStart: number;
  readonly #end: number;

  constructor(reader: ByteReader) {
    this.#bytes = reader.bytes;
    this.#start = reader.offset;
    this.tag = reader.varint();
    this.#valueStart = reader.offset;
    skipValue(reader, this.tag & 7);
    this.#end = reader.offset;
  }

  /** The field with its tag, to be copied as it is. */
  get whole(): Buffer {
    return this.#bytes.subarray(this.#start, this.#end);
  }

  get value(): ByteReader {
    return new ByteReader(this.#bytes, this.#valueStart, this.#end);
  }
}

export function* fieldsOf(message: Buffer): Generator<RawField> {
  for (const reader = new ByteReader(message); !reader.done; ) yield new RawField(reader);
}

/** The contents of each string or message that has this field number. They are yielded one by one, as there can be millions. */
export function* childrenOf(message: Buffer, field: number): Generator<Buffer> {
  for (const reader = new ByteReader(message); !reader.done; ) {
    const found = reader.varint();
    if (found === tag(field, DELIMITED)) yield reader.prefixed();
    else skipValue(reader, found & 7);
  }
}

/** The contents of a field that is not repeated. Protobuf merges a message that appears twice, so the parts are joined. */
export function childOf(message: Buffer, field: number): Buffer {
  const parts = new Pieces();
  for (const part of childrenOf(message, field)) parts.add(part);
  return parts.joined();
}

export function writeMessage(out: ByteWriter, field: number, writeFields: () => void): void {
  const start = out.varint(tag(field, DELIMITED)).begin();
  writeFields();
  out.finish(start);
}
