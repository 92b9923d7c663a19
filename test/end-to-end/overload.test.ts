import assert from "node:assert/strict";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freeAddress, noise, numbered, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { post, relay } from "../support/ljd.ts";
import { logs, metrics } from "../support/otlp.ts";
import { openSocket, sendAndClose, wireFrame } from "../support/wire.ts";

const severe = (severityNumber) => logs(["quiet", { body: "loud", severityNumber }]);

test("past the rate limit only severe log batches pass, and the report adds up", async (t) => {
  const keys = {
    "ingest.max-batches-per-second": 1,
    "ingest.priority-severity-at-least": "Warn",
    "ingest.overload-report-ms": 100,
  };
  const ljd = relay(t, { ...keys, "ingest.max-batch-bytes": 1000 });
  const daemon = await ljd.start();
  const burst = (body, options) => Promise.all(numbered(20).map(() => ljd.post(body, options)));
  const [quiet, loud, measured] = await Promise.all([
    burst(severe(12)),
    burst(severe(13)),
    burst(metrics("m"), { signal: "metrics" }),
  ]);
  const refused = [...quiet, ...measured].filter(({ status }) => status !== 200);
  assert.ok(
    refused.length > 25 && refused.every(({ status, headers }) => status === 429 && headers["retry-after"] === "1"),
  );
  assert.ok(loud.every(({ status }) => status === 200));
  await ljd.post(logs(noise(2000)));
  const counts = `accepted=${60 - refused.length} priority-bypass=(1\\d|20) rate-limited=${refused.length} oversize-rejected=1 client-cap-rejected=0`;
  await daemon.untilLogged(new RegExp(`^ljd ingest overload stats ${counts}$`));
});

test("inputs share the rate limit unless one sets its own", async (t) => {
  const [first, second, own] = [freeAddress(), freeAddress(), freeAddress()];
  const inputs = [{ listen: first }, { listen: second }, { listen: own, "max-batches-per-second": 0 }].map((each) => ({
    type: "otlp-http",
    ...each,
  }));
  await relay(t, { inputs, "ingest.max-batches-per-second": 1 }).start();
  await until(
    async () => (await post(first, logs("a"))).status === 200 && (await post(second, logs("b"))).status === 429,
  );
  for (const line of numbered(5)) assert.equal((await post(own, logs(line))).status, 200);
});

test("a wire sender is slowed to the rate, however severe its records, and loses none", async (t) => {
  const listen = freeAddress();
  const ljd = relay(t, { inputs: [{ type: "wire", listen }], "ingest.max-batches-per-second": 10 });
  const daemon = await ljd.start();
  const startedAt = performance.now();
  await sendAndClose(listen, ...numbered(30).map((body) => wireFrame(logs({ body, severityNumber: 21 }))));
  assert.ok(performance.now() - startedAt >= 1900);
  assert.deepEqual(await ljd.messages(), numbered(30));
  assert.match(daemon.stderr, /priority-bypass=0 rate-limited=1 /);
});

test("a client past the cap is refused retryably while the others are working", async (t) => {
  const ljd = relay(t, { "ingest.max-clients": 1 });
  const daemon = await ljd.start();
  const busy = await openSocket(t, ljd.address);
  busy.write("POST /v1/logs HTTP/1.1\r\nContent-Type: application/x-protobuf\r\nContent-Length: 100000\r\n\r\n");
  const trickle = setInterval(() => busy.write("x"), 20);
  t.after(() => clearInterval(trickle));
  const reply = await until(() => ljd.post(logs("a")).then((each) => each.status !== 200 && each));
  assert.deepEqual([reply.status, reply.headers["retry-after"]], [503, "1"]);
  await daemon.untilLogged(/client-cap-rejected=1$/);
});

for (const keys of [{ "file.max-total": "1MiB", "file.on-full": "drop-oldest" }, { "file.max-bytes": 1024 }]) {
  test(`${Object.keys(keys)}: the cap holds, the newest record is there, and the loss adds up after a restart`, async (t) => {
    const collector = await httpCollector(t, { down: true });
    const ljd = relay(t, { ...keys, sinks: [{ type: "otlp", url: collector.url }] });
    const first = await ljd.start();
    const lines = numbered(4000).map((line, index) => `${line} ${noise(1024, index)}`);
    for (let index = 0; index < lines.length; index += 10) {
      await ljd.store(logs(lines.slice(index, index + 10)));
      assert.ok(readdirSync(ljd.spool).reduce((sum, name) => sum + statSync(join(ljd.spool, name)).size, 0) <= 2 ** 20);
    }
    await first.stop();
    await collector.up();
    await ljd.start();
    await collector.expectAtLeastOnce(lines.slice(-1));
    const delivered = collector.texts().filter((text) => text.startsWith("line "));
    assert.deepEqual(delivered, lines.slice(-delivered.length));
    await until(async () => (await ljd.status()).sinks[0].lostBy.evicted === 4000 - delivered.length);
  });
}

test("a severe record ends a sink's wait", async (t) => {
  const collector = await httpCollector(t);
  const ljd = relay(t, { sinks: [{ type: "otlp", url: collector.url, batch: { wait: "1h" } }] });
  await ljd.start();
  await ljd.store(logs("a"), logs("b"), logs({ body: "c", severityNumber: 17 }));
  await collector.expect(["a", "b", "c"]);
  assert.equal(collector.requests.length, 1);
});

test("a buffer says at shutdown what it still held for a sink", async (t) => {
  const ljd = relay(t, { "buffer.size": 1, sinks: [{ type: "otlp", url: freeAddress() }] });
  const daemon = await ljd.start();
  await ljd.store(logs(["a", noise(900)]));
  assert.equal((await ljd.post(logs(noise(900)))).status, 503);
  assert.equal(await daemon.stop(), 0);
  assert.match(daemon.stderr, /lost 2 log records: still in memory/);
});

test("large uploads on slow links, and paused streams, leave room for a small request", async (t) => {
  const [http, wire] = [freeAddress(), freeAddress()];
  const inputs = [
    { type: "otlp-http", listen: http },
    { type: "wire", listen: wire, "max-batches-per-second": 1 },
  ];
  await relay(t, { inputs }).start();
  for (const _ of numbered(12)) {
    (await openSocket(t, wire)).write(Buffer.concat(numbered(50).map((line) => wireFrame(line))));
    const slow = await openSocket(t, http);
    slow.write("POST /v1/logs HTTP/1.1\r\nContent-Type: application/x-protobuf\r\nContent-Length: 1048576\r\n\r\n");
    const trickle = setInterval(() => slow.write("x"), 20);
    t.after(() => clearInterval(trickle));
  }
  for (const headers of [{}, { "transfer-encoding": "chunked" }])
    assert.equal((await post(http, logs("small"), { headers })).status, 200);
});
