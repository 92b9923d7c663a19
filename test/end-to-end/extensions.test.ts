import assert from "node:assert/strict";
import { createVerify, generateKeyPairSync } from "node:crypto";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, scratch, until } from "../support/basics.ts";
import { ljd, relay, writeConfig } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { httpServer } from "../support/servers.ts";
import { textRelay } from "../support/text-relay.ts";

function fileOf(text, name = "own.js") {
  const path = join(scratch(), name);
  writeFileSync(path, text, { mode: 0o644 });
  return path;
}

const extension = (body) => fileOf(`module.exports = (logjet) => {\n${body}\n};`);

test("the manual's example adds an input, a parser, a filter and a sink", async (t) => {
  const [, source] = /```js\n(.*?)```/s.exec(readFileSync(join(ROOT, "docs/extensions.md"), "utf8"));
  const out = fileOf("", "out");
  await relay(t, {
    extensions: fileOf(source),
    inputs: [{ type: "heartbeat", every: 50 }],
    filters: [{ type: "parse", parser: "pairs" }, { type: "shout" }],
    sinks: [{ type: "append", path: out }],
  }).start();
  await until(() => readFileSync(out, "utf8").includes("\n"));
  assert.equal(readFileSync(out, "utf8").split("\n")[0], '{"message":"STATE=ALIVE","state":"alive"}');
});

test("a filter, parser or timer that throws loses no record and changes none", async (t) => {
  const extensions = extension(`
    logjet.parser("broken", (text, event) => { event.message = "half"; throw new Error("parser bug"); });
    logjet.filter({ type: "broken", create: () => ({ apply(event) { event.message = "half"; throw new Error("filter bug"); } }) });
    logjet.filter({ type: "odd", create: () => ({ apply(event, out) { out.push({ ...event, time: "noon" }); } }) });
    logjet.input({ type: "stray", create() { setTimeout(() => { throw new Error("timer bug"); }, 1); } });`);
  const inputs = [{ type: "stdin", parse: "broken" }, { type: "stray" }];
  const box = textRelay(t, undefined, { extensions, inputs, filters: [{ type: "broken" }, { type: "odd" }] });
  const daemon = await box.start();
  await daemon.untilLogged(/timer bug/);
  daemon.child.stdin.write("whole\n");
  await box.expect(["whole"]);
  for (const why of [/parser bug/, /filter bug/, /time is not a bigint/]) await daemon.untilLogged(why);
});

test("a sink that throws, or gives no outcome, is sent the same records again", async (t) => {
  const extensions = extension(`
    let calls = 0;
    logjet.sink({ type: "flaky", create: (_, { log }) => ({ async send(batch) {
      if (++calls === 1) throw new Error("sink bug");
      if (calls === 2) return;
      log.info("got " + logjet.eventsOf(batch).map((event) => event.message));
      return { kind: "delivered" };
    } }) });`);
  const box = relay(t, { extensions, sinks: [{ type: "flaky" }] });
  const daemon = await box.start();
  await box.store(logs(["a", "b"]));
  for (const line of [/sink bug; holding 2/, /gave no outcome; holding 2/, /got a,b$/]) await daemon.untilLogged(line);
});

test("check names the file and line of an extension that does not load, and checks its options", async () => {
  const open = extension("");
  chmodSync(open, 0o666);
  const sink = extension(
    'logjet.sink({ type: "mine", options: { size: logjet.options.required(logjet.options.count()) } });',
  );
  for (const [keys, why] of [
    [{ extensions: extension("nonsense();") }, /own\.js:2: nonsense is not defined/],
    [{ extensions: fileOf("export default 1") }, /it is an ES module/],
    [{ extensions: "/no/such.js" }, /no such file/],
    [{ extensions: open }, /another user could replace it/],
    [{ extensions: extension('logjet.sink({ type: "kafka" });') }, /there is a type "kafka" already/],
    [{ extensions: sink, sinks: [{ type: "mine", size: "big" }] }, /size: expected a whole number/],
  ]) {
    const { status, stderr } = await ljd(["check", "-c", writeConfig(keys)]);
    assert.equal(status, 2);
    assert.match(stderr, why);
  }
});

test("the OAuth2 example buys a token, and another after a 401", async (t) => {
  const issuer = await httpServer(t, () => ({
    body: { access_token: `token-${issuer.requests.length}`, expires_in: 3600 },
  }));
  const server = await httpServer(t, ({ headers }) =>
    headers.authorization === "Bearer token-1" ? { status: 401, body: "token-1 is revoked" } : {},
  );
  const credentials = { "client-id": "van 12", "client-secret-file": fileOf("s3cr:et\n", "secret"), scope: "logs" };
  const sink = {
    type: "oauth2-http",
    url: `${server.url}/in`,
    "token-url": `${issuer.url}/token`,
    format: "record",
    ...credentials,
  };
  const box = relay(t, { extensions: join(ROOT, "examples/extensions/oauth2-http.cjs"), sinks: [sink] });
  const daemon = await box.start();
  await box.store(logs("hello"));
  await daemon.untilLogged(/delivering logs again/);
  const [{ headers, body }] = issuer.requests;
  assert.deepEqual(
    [headers.authorization, body],
    [`Basic ${btoa("van%2012:s3cr%3Aet")}`, "grant_type=client_credentials&scope=logs"],
  );
  assert.deepEqual(
    [server.requests[1].headers.authorization, server.requests[1].body],
    ["Bearer token-2", '{"message":"hello"}\n'],
  );
  assert.doesNotMatch(daemon.stderr, /token-1|s3cr/);
});

test("the BigQuery example signs in as a service account, resends a row under its id, and sets an invalid one aside", async (t) => {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const inserts = [];
  const server = await httpServer(t, ({ path, headers, body }) => {
    if (path === "/token") {
      const [head, claims, signature] = new URLSearchParams(body).get("assertion").split(".");
      const isSigned = createVerify("RSA-SHA256").update(`${head}.${claims}`).verify(publicKey, signature, "base64url");
      return isSigned ? { body: { access_token: "ya29" } } : { status: 400 };
    }
    if (headers.authorization !== "Bearer ya29") return { status: 401 };
    if (path !== "/bigquery/v2/projects/p/datasets/d/tables/t/insertAll") return { status: 404 };
    const insertErrors = ["invalid", "backendError"].map((reason, at) => ({ index: at + 1, errors: [{ reason }] }));
    return { body: inserts.push(JSON.parse(body).rows) === 1 ? { insertErrors } : {} };
  });
  const account = {
    client_email: "van@p.example",
    token_uri: `${server.url}/token`,
    private_key: privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  const sink = {
    type: "bigquery",
    url: server.url,
    project: "p",
    dataset: "d",
    table: "t",
    "credentials-file": fileOf(JSON.stringify(account), "key.json"),
  };
  const box = relay(t, { extensions: "bigquery", sinks: [sink] });
  const daemon = await box.start();
  await box.store(logs(["good", "invalid", "later"]));
  await daemon.untilLogged(/delivering logs again/);
  assert.deepEqual(
    inserts[0].map(({ json }) => json.message),
    ["good", "invalid", "later"],
  );
  assert.deepEqual(inserts[1], [inserts[0][2]]);
  assert.deepEqual(await box.messages("--quarantine", "bigquery"), ["invalid"]);
});
