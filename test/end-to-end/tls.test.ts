import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { request } from "node:https";
import { test } from "node:test";
import { connect } from "node:tls";
import grpc from "@grpc/grpc-js";
import { appliance, bridge } from "../support/appliance.ts";
import { freeAddress, HOST, portOf, until } from "../support/basics.ts";
import { authority } from "../support/certificates.ts";
import { grpcClient, grpcCollector, httpCollector } from "../support/collector.ts";
import { ljd, post, relay, writeConfig } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { wireFrame } from "../support/wire.ts";

const [ca, stranger] = [authority(), authority("another CA")];
const files = ({ cert, key }) => ({ "cert-file": cert, "key-file": key });
const pem = (identity, trusted = ca) => ({
  ca: readFileSync(trusted.cert),
  cert: identity && readFileSync(identity.cert),
  key: identity && readFileSync(identity.key),
});

const BAD_CLIENTS = [
  [undefined, /presented no certificate/],
  [stranger.issue(), /not from a trusted CA/],
  [ca.issue({ expired: true }), /has expired/],
];

const SENDERS = {
  "otlp-http": (_, address, line, identity) =>
    post(address, logs(line), { send: request, ...pem(identity) }).catch(() => {}),
  "otlp-grpc": (t, address, line, identity) => {
    const { ca: roots, key, cert } = pem(identity);
    return grpcClient(t, address, {
      credentials: grpc.credentials.createSsl(roots, key, cert),
      "grpc.ssl_target_name_override": "localhost",
    })(logs(line));
  },
  wire: (_, address, line, identity) =>
    new Promise((resolve) =>
      connect(portOf(address), HOST, pem(identity))
        .on("error", () => {})
        .on("close", resolve)
        .resume()
        .end(wireFrame(line)),
    ),
};

for (const [protocol, send] of Object.entries(SENDERS)) {
  test(`${protocol} with mutual TLS admits only a good certificate, and says what was wrong with the others`, async (t) => {
    const listen = freeAddress();
    const ingest = {
      protocol,
      listen,
      "tls-enable": true,
      ...files(ca.issue()),
      "require-client-cert": true,
      "ca-file": ca.cert,
    };
    const box = relay(t, { inputs: [], ingest });
    const daemon = await box.start();
    for (const [identity, cause] of BAD_CLIENTS) {
      await send(t, listen, "refused", identity);
      await daemon.untilLogged(cause);
    }
    await post(listen, logs("in the clear")).catch(() => {});
    await send(t, listen, "admitted", ca.issue());
    assert.deepEqual(await box.messages(), ["admitted"]);
  });
}

test("an input takes up a renewed certificate once its key has been replaced too", async (t) => {
  const [current, renewed, listen] = [ca.issue(), stranger.issue(), freeAddress()];
  await relay(t, { inputs: [{ type: "otlp-http", listen, tls: files(current) }] }).start();
  const status = async (trusted) =>
    (await post(listen, logs("a"), { send: request, ...pem(undefined, trusted) })).status;
  copyFileSync(renewed.cert, current.cert);
  assert.equal(await status(ca), 200);
  copyFileSync(renewed.key, current.key);
  assert.equal(await status(stranger), 200);
});

test("the replay link checks both ends, and the name that is expected", async (t) => {
  const collector = await httpCollector(t);
  const box = appliance(t, {
    tls: {
      enable: true,
      ...files(ca.issue({ names: "DNS:van12.test" })),
      "require-client-cert": true,
      "ca-file": ca.cert,
    },
  });
  const daemon = await box.start();
  await box.storeLines(["a"]);
  const good = { enable: true, "ca-file": ca.cert, "server-name": "van12.test", ...files(ca.issue()) };
  const cases = [
    [{ "server-name": undefined }, /certificate is for another name/],
    [{ "ca-file": stranger.cert }, /not from a trusted CA/],
    [{ "cert-file": undefined, "key-file": undefined }, /requires a client certificate/],
    [files(ca.issue({ expired: true })), /refuses our certificate|connection reset/],
    [{ enable: false }, /agree on tls.enable/],
  ];
  for (const [change, cause] of cases) {
    const running = await bridge(t, box.replay, collector, { tls: { ...good, ...change } }).start();
    await running.untilLogged(cause);
    await running.stop();
  }
  assert.deepEqual([collector.requests, daemon.logged(/has expired/).length], [[], 1]);
  await bridge(t, [{ address: box.replay, "server-name": "van12.test" }], collector, {
    tls: { ...good, "server-name": "other" },
  }).start();
  await collector.expect(["a"]);
});

test("collectors get the shared client certificate, unless an entry has its own", async (t) => {
  const named = { ...ca.issue({ names: "DNS:otel.test" }), clientCa: ca.cert };
  const shared = [await httpCollector(t, { tls: named }), await grpcCollector(t, { tls: named })];
  const own = await httpCollector(t, { tls: { ...stranger.issue(), clientCa: stranger.cert } });
  const box = appliance(t);
  await box.start();
  await box.storeLines(["a"]);
  const url = [
    ...shared.map((each) => each.url),
    { url: own.url, tls: { "ca-file": stranger.cert, ...files(stranger.issue()) } },
  ];
  await bridge(t, box.replay, [], {
    "collector.url": url,
    collector: { "ca-file": ca.cert, "server-name": "otel.test", ...files(ca.issue()) },
  }).start();
  for (const collector of [...shared, own]) await collector.expect(["a"]);
});

test("a sink holds its records for an expired server, and through the replacement of its own certificate", async (t) => {
  const expired = await httpCollector(t, { tls: ca.issue({ expired: true }) });
  const strict = await httpCollector(t, { tls: { ...ca.issue(), clientCa: ca.cert } });
  const [current, renewed] = [stranger.issue(), ca.issue()];
  const sinks = [expired, strict].map(({ url }, index) => ({
    name: `s${index}`,
    type: "otlp",
    url,
    tls: { "ca-file": ca.cert, ...files(current) },
  }));
  const box = relay(t, { sinks });
  const daemon = await box.start();
  await box.store(logs("a"));
  await Promise.all([
    daemon.untilLogged(/"s0".*certificate has expired; holding/),
    daemon.untilLogged(/"s1".*holding/),
  ]);
  copyFileSync(renewed.cert, current.cert);
  await daemon.untilLogged(/"s1".*key does not belong/);
  copyFileSync(renewed.key, current.key);
  await until(() => strict.texts().length === 1);
  assert.deepEqual(expired.requests, []);
});

test("TLS that is switched on needs its files, and TLS that is off does not", async () => {
  const check = (keys) => ljd(["check", "-c", writeConfig(keys)]);
  assert.match((await check({ "ingest.tls-enable": true })).stderr, /needs ingest.cert-file and ingest.key-file/);
  assert.match((await check({ "tls.enable": true })).stderr, /the replay listener needs tls.cert-file/);
  assert.match(
    (await check({ tls: { enable: true, ...files(ca.issue()), "require-client-cert": true } })).stderr,
    /needs tls.ca-file/,
  );
  const off = await check({ tls: { enable: false, ...files({ cert: "/absent.pem", key: "/absent.key" }) } });
  assert.deepEqual([off.status, /in the clear/.test(off.stderr)], [0, true]);
});
