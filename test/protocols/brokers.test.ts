import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { Partitioners } from "kafkajs";
import Decoder from "kafkajs/src/protocol/decoder.js";
import decodeBatch from "kafkajs/src/protocol/recordBatch/v0/decoder.js";
import { scram } from "../../src/protocols/kafka/sasl.ts";
import { partitionOf, RecordBatch } from "../../src/protocols/kafka/wire.ts";
import { command, takeReply } from "../../src/protocols/redis.ts";
import { messageFrame, takeFrame } from "../../src/protocols/zmtp.ts";
import { ByteQueue, Malformed } from "../../src/system/bytes.ts";
import { cutAt, property } from "../support/basics.ts";
import { crc32c } from "../support/reference-format.ts";

const text = fc.oneof(
  fc.string({ unit: "grapheme" }),
  fc.nat(9000).map((length) => "\r\n".repeat(length)),
);

function takeAll(pieces, take) {
  const queue = new ByteQueue();
  const taken = [];
  for (const piece of pieces) {
    queue.push(piece);
    for (let next = take(queue, 2 ** 20); next !== undefined; next = take(queue, 2 ** 20)) taken.push(next);
  }
  return taken;
}

test("Redis's replies come whole, however the bytes are cut", () =>
  property(fc.array(fc.array(text, { maxLength: 4 })), fc.array(fc.nat()), (replies, cuts) =>
    assert.deepEqual(
      takeAll(cutAt(Buffer.concat(replies.map((words) => command(...words))), cuts), takeReply),
      replies,
    ),
  ));

test("ZeroMQ's frames come whole, however the bytes are cut", () =>
  property(fc.array(text), fc.array(fc.nat()), (texts, cuts) => {
    const bytes = Buffer.concat(texts.flatMap((each) => messageFrame(Buffer.from(each))));
    assert.deepEqual(
      takeAll(cutAt(bytes, cuts), takeFrame).map(({ body }) => String(body)),
      texts,
    );
  }));

test("any bytes give replies and frames, or Malformed", () =>
  property(
    1000,
    fc.array(fc.constantFrom(..."*$:+-0129\0\x02\x04\xff", "\r\n"), { maxLength: 20 }),
    fc.constantFrom(takeReply, takeFrame),
    (parts, take) => {
      try {
        assert.ok(takeAll([Buffer.from(parts.join(""), "latin1")], take).length <= parts.length);
      } catch (error) {
        assert.ok(error instanceof Malformed, error);
      }
    },
  ));

test("kafkajs reads our record batches", () =>
  property(
    100,
    fc.array(fc.record({ key: fc.option(text, { nil: undefined }), value: text }), {
      minLength: 1,
      maxLength: 70,
      size: "max",
    }),
    fc.boolean(),
    async (records, gzipped) => {
      const writer = new RecordBatch();
      for (const { key, value } of records) writer.add(key, value);
      const batch = await writer.finish(1_741_083_330_000, gzipped);
      const read = await decodeBatch(new Decoder(batch));
      assert.deepEqual(
        read.records.map(({ key, value, offset, timestamp }) => [
          key?.toString(),
          String(value),
          Number(offset),
          timestamp,
        ]),
        records.map(({ key, value }, index) => [key, value, index, "1741083330000"]),
      );
      if (batch.length < 20_000) assert.equal(batch.readUInt32BE(17), crc32c(batch.subarray(21)));
    },
  ));

test("a key goes to the partition that the Java client's rule gives", () =>
  property(fc.string({ unit: "grapheme" }), fc.integer({ min: 1, max: 50 }), (key, count) => {
    const partitionMetadata = Array.from({ length: count }, (_, partitionId) => ({ partitionId, leader: 1 }));
    assert.equal(
      partitionOf(key, count),
      Partitioners.DefaultPartitioner()({ topic: "t", partitionMetadata, message: { key } }),
    );
  }));

test("SCRAM follows the example of RFC 7677, and distrusts a server without the password", async () => {
  const nonces = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";
  const exchange = async (verdict) => {
    const sent = [];
    const answers = [`r=${nonces},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096`, verdict];
    await scram("sha256", "user", "pencil", async (message) => answers[sent.push(message) - 1], nonces.slice(0, 20));
    return sent;
  };
  assert.deepEqual(await exchange("v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4="), [
    "n,,n=user,r=rOprNGfwEbeRWgbNEkqO",
    `c=biws,r=${nonces},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=`,
  ]);
  await assert.rejects(exchange("v=AAAA"), /does not know the password/);
});
