// librdkafka's mock broker, with kcat reading back, behind a front that can be stopped and that adds TLS and SASL.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import net from "node:net";
import tls from "node:tls";
import { until } from "./basics.ts";
import { launch } from "./ljd.ts";

const API = { produce: 0, saslHandshake: 17, apiVersions: 18, saslAuthenticate: 36 };

/** In a produce request, from the end of the topic's name. */
const BYTES_TO_RECORD_COUNT = 12 + 57;

function int32(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

const framed = (...parts) => Buffer.concat([int32(Buffer.concat(parts).length), ...parts]);

export function onFrames(socket, take) {
  let unread = Buffer.alloc(0);
  socket.on("data", (bytes) => {
    unread = Buffer.concat([unread, bytes]);
    while (unread.length >= 4 && unread.length >= 4 + unread.readInt32BE()) {
      const frame = unread.subarray(0, 4 + unread.readInt32BE());
      unread = unread.subarray(frame.length);
      take(frame);
    }
  });
}

/** With `login`, a client must first send that very SASL message. `onlyCounts` is for more messages than a string can hold. */
export async function kafka(t, { topic = "logs", identity, login, onlyCounts = false } = {}) {
  const mock = ["-b", "127.0.0.1:1", "-X", "test.mock.num.brokers=1"];
  const format = onlyCounts ? "" : "%p\t%k\t%s\n";
  const reader = launch(t, ["kcat", ...mock, "-C", "-t", topic, "-o", "beginning", "-u", "-f", format]);
  const brokerPort = Number((await until(() => /replaced with 127\.0\.0\.1:(\d+)/.exec(reader.stderr)))[1]);
  const named = (port) => Buffer.concat([Buffer.from("127.0.0.1"), int32(port)]);
  const sockets = new Set();
  let port = 0;
  let produced = 0;

  const serve = (client) => {
    const broker = net.connect(brokerPort, "127.0.0.1");
    let isAdmitted = login === undefined;
    for (const socket of [client, broker]) {
      sockets.add(socket);
      socket.on("error", () => {}).on("close", () => [client, broker].map((each) => each.destroy()));
    }
    onFrames(client, (frame) => {
      const [api, id] = [frame.readInt16BE(4), frame.subarray(8, 12)];
      if (api === API.produce)
        produced += frame.readInt32BE(frame.indexOf(topic, 20) + topic.length + BYTES_TO_RECORD_COUNT);
      if (api === API.saslHandshake) client.write(framed(id, Buffer.alloc(6)));
      else if (api === API.saslAuthenticate) {
        isAdmitted = frame.toString().endsWith(login);
        client.write(framed(id, Buffer.of(0, isAdmitted ? 0 : 58, 0xff, 0xff), int32(0)));
      } else if (isAdmitted || api === API.apiVersions) broker.write(frame);
      else client.destroy();
    });
    onFrames(broker, (frame) => {
      const at = frame.indexOf(named(brokerPort));
      if (at >= 0) named(port).copy(frame, at);
      client.write(frame);
    });
  };
  const pem = identity && { cert: readFileSync(identity.cert), key: readFileSync(identity.key) };
  const front = pem ? tls.createServer(pem, serve) : net.createServer(serve);
  const up = () => once(front.listen(port, "127.0.0.1"), "listening");
  const down = () => {
    front.close();
    for (const socket of sockets) socket.destroy();
  };
  await up();
  port = front.address().port;
  t.after(down);
  const messages = () =>
    [...reader.stdout.matchAll(/^(\d+)\t(.*?)\t(.*)\n/gm)].map(([, partition, key, value]) => ({
      partition: Number(partition),
      key,
      value,
    }));
  return { brokers: [`127.0.0.1:${port}`], up, down, messages, produced: () => produced };
}
