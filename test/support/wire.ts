// A wire sender, a stop-and-wait replay client and a stop-and-wait listener, written from the format page alone.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { freeAddress, HOST, portOf } from "./basics.ts";
import { logs, textsIn } from "./otlp.ts";
import { crc32c, littleEndian, lz4Decode } from "./reference-format.ts";

export function wireFrame(payload, { type = 1, seq = 0n, time = 0n, codec = 0 } = {}) {
  const body = typeof payload === "string" ? logs(payload) : payload;
  const checked = Buffer.concat([
    Buffer.from([1, type, codec, 0]),
    littleEndian(seq, 8),
    littleEndian(time, 8),
    littleEndian(body.length, 4),
    body,
  ]);
  return Buffer.concat([Buffer.from("LJNETV01"), checked, littleEndian(crc32c(checked), 4)]);
}

const message = (marker, flags, ...numbers) =>
  Buffer.concat([
    Buffer.from(marker),
    Buffer.from([1, flags, 0, 0, 0, 0, 0, 0]),
    ...numbers.map((number) => littleEndian(number, 8)),
  ]);

/** Exactly that many bytes, or undefined at the end. */
async function read(socket, length) {
  for (;;) {
    const bytes = socket.read(length);
    if (bytes) return bytes.length === length ? bytes : undefined;
    if (socket.readableEnded || socket.destroyed) return undefined;
    await new Promise((resolve) => {
      const done = () => resolve(socket.off("readable", done).off("close", done));
      socket.on("readable", done).on("close", done);
    });
  }
}

export async function openSocket(t, address, open = connect) {
  const socket = open(portOf(address), HOST).on("error", () => {});
  t?.after(() => socket.destroy());
  await once(socket, "connect");
  return socket;
}

/** Sends, and waits until the other side has read it all and closed. */
export async function sendAndClose(address, ...pieces) {
  const socket = await openSocket(undefined, address);
  const closed = new Promise((resolve) => socket.on("close", resolve));
  socket.resume().end(Buffer.concat(pieces.map((piece) => Buffer.from(piece))));
  await closed;
}

/** Without `after`, it reads the hello and sends no request. */
export async function replayClient(t, address, { after, drain = false, open } = {}) {
  const socket = await openSocket(t, address, open);
  const greeting = await read(socket, 40);
  if (greeting) assert.deepEqual(greeting.subarray(0, 16), message("LJRPH001", 0));
  const [streamId, first, last] = [16, 24, 32].map((offset) => greeting?.readBigUInt64LE(offset));
  if (after !== undefined) socket.write(message("LJRPL001", Number(drain), after));
  const client = {
    socket,
    hello: greeting && { streamId, first, last },
    ack: (seq) => socket.write(message("LJRPA001", 0, seq)),
    async next() {
      const header = await read(socket, 32);
      const rest = header && (await read(socket, header.readUInt32LE(28) + 4));
      if (!rest) return undefined;
      assert.equal(
        crc32c(Buffer.concat([header.subarray(8), rest.subarray(0, -4)])),
        rest.readUInt32LE(rest.length - 4),
      );
      const payload = header[10] === 1 ? lz4Decode(rest.subarray(4, -4)) : rest.subarray(0, -4);
      const text = textsIn([undefined, "logs", "metrics", "traces", "logs"][header[9]], payload).join();
      return {
        type: header[9],
        codec: header[10],
        seq: header.readBigUInt64LE(12),
        time: header.readBigUInt64LE(20),
        text,
      };
    },
    /** The texts of the next records, each acknowledged in turn if it drains. */
    async take(count) {
      const texts = [];
      while (texts.length < count) {
        const record = await client.next();
        assert.ok(record, `the listener closed after ${texts.length} records`);
        if (drain) client.ack(record.seq);
        texts.push(record.text);
      }
      return texts;
    },
    async untilClosed() {
      while (await client.next());
    },
  };
  return client;
}

/** It waits for each acknowledgement before it sends the next record, as the original does. */
export async function stopAndWaitListener(t, payloads, { streamId = 42n, firstSeq = 1n } = {}) {
  const listener = { address: freeAddress(), streamId, requests: [], acks: [], sockets: [] };
  listener.records = payloads.map((payload, index) => ({ seq: firstSeq + BigInt(index), payload }));
  const server = createServer(async (socket) => {
    listener.sockets.push(socket.on("error", () => {}));
    const { records } = listener;
    socket.write(message("LJRPH001", 0, listener.streamId, records[0]?.seq ?? 0, records.at(-1)?.seq ?? 0));
    const request = await read(socket, 24);
    if (!request) return;
    const [drain, after] = [request[9] === 1, request.readBigUInt64LE(16)];
    listener.requests.push({ drain, after });
    for (const { seq, payload } of records.filter((record) => record.seq > after)) {
      socket.write(wireFrame(payload, { seq }));
      if (!drain) continue;
      const ack = await read(socket, 24);
      if (!ack) return;
      listener.acks.push(ack.readBigUInt64LE(16));
      listener.records = listener.records.filter((record) => record.seq > listener.acks.at(-1));
    }
    socket.resume();
  });
  await once(server.listen(portOf(listener.address), HOST), "listening");
  listener.hangUp = () => listener.sockets.map((socket) => socket.destroy());
  t.after(() => server.close() && listener.hangUp());
  return listener;
}
