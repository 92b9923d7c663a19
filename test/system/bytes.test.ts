import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { ByteReader, ByteWriter, Malformed } from "../../src/system/bytes.ts";
import { property } from "../support/basics.ts";

test("reads back every integer and text that it wrote", () =>
  property(
    fc.bigInt(0n, 2n ** 64n - 1n),
    fc.maxSafeNat(),
    fc.integer({ min: -(2 ** 50), max: 2 ** 50 }),
    fc.string({ unit: "binary", size: "large" }),
    (big, natural, signed, text) => {
      const reader = new ByteReader(
        new ByteWriter(1).bigVarint(big).varint(natural).signedVarint(signed).text(text).uint64(big).written(),
      );
      assert.deepEqual(
        [reader.bigVarint(), reader.varint(), reader.signedVarint(), reader.text(), reader.uint64()],
        [big, natural, signed, text, big],
      );
      assert.ok(reader.done);
    },
  ));

test("a length that is filled in afterwards equals one written first, at each size of varint", () => {
  for (const length of [0, 127, 128, 16_383, 16_384, 2_097_151, 2_097_152]) {
    const bytes = Buffer.alloc(length, "abc");
    const late = new ByteWriter();
    const start = late.begin();
    assert.ok(late.raw(bytes).finish(start).written().equals(new ByteWriter().prefixed(bytes).written()), `${length}`);
  }
});

test("refuses a varint that never ends, and a length past the end", () => {
  assert.throws(() => new ByteReader(Buffer.alloc(11, 0x80)).varint(), Malformed);
  assert.throws(() => new ByteReader(Buffer.from([5, 1, 2])).prefixed(), Malformed);
});
