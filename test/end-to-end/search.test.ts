import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { spoolWriter } from "../support/archive.ts";
import { freeAddress, HOST, numbered, portOf, ROOT, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { LJD, launch, ljd, relay, runProgram, storedMessages } from "../support/ljd.ts";
import { logs, logsOf, textsIn } from "../support/otlp.ts";
import { ARRIVAL, newRecord } from "../support/store.ts";

/** Two boots, of which the first ended in an error. */
function card() {
  const spool = spoolWriter(100);
  const lines = [...numbered(6), { body: "no \x1b[2Jcarrier", severityNumber: 17 }, "line 7"];
  spool.append(newRecord(lines, "logs", { ...ARRIVAL, bootId: 1n }), newRecord("load", "metrics"));
  spool.append(newRecord(["up again", "ready"]));
  return spool.directory;
}

test("cat prints the last lines, those of an earlier boot, and those around a match", async () => {
  const path = card();
  const cat = (...args) => storedMessages(path, ...args);
  assert.deepEqual(await cat("-n", "3"), ["line 7", "up again", "ready"]);
  assert.deepEqual(await cat("-n", "0"), []);
  assert.deepEqual(await cat("--boot", "-1", "-n", "1"), ["line 7"]);
  assert.deepEqual(await cat("--severity", "ERR", "--context", "1"), ["line 5", "no \x1b[2Jcarrier", "line 7"]);
  const { lines } = await ljd(["cat", path, "--grep", "line 0|ready", "-C", "1"]);
  assert.deepEqual(
    lines.map((line) => line.replace(/.*: /, "")),
    ["line 0", "line 1", "--", "up again", "ready"],
  );
  assert.match((await ljd(["cat", path, "--boot", "-2"])).stderr, /no boot -2 .* 2 boots/);
});

test("a span that ends before it starts is refused, and a file that is no spool is reported", async () => {
  const backwards = await ljd(["cat", card(), "--since", "1h", "--until", "2h"]);
  assert.equal(backwards.status, 2);
  assert.match(backwards.stderr, /--until .* is before --since/);
  assert.match((await ljd(["boots", join(ROOT, "package.json")])).stderr, /no block starts here/);
});

test("a copied spool's quarantine is read from its PATH", async (t) => {
  const collector = await httpCollector(t, { answer: ({ texts }) => (texts.includes("bad") ? 400 : undefined) });
  const box = relay(t, { sinks: [{ name: "cloud", type: "otlp", url: collector.url }] });
  const daemon = await box.start();
  await box.store(logs(["good", "bad", "good"]));
  await daemon.untilLogged(/set aside/);
  await daemon.stop();
  assert.deepEqual(await storedMessages(box.spool, "--quarantine", "cloud"), ["bad"]);
  for (const where of [[box.spool], ["-c", box.config]]) {
    const { status, stdout, stderr } = await ljd(["cat", ...where, "--quarantine", "clod"]);
    assert.deepEqual([status, stdout, stderr], [0, "", 'ljd: sink "clod" has nothing in quarantine; try cloud\n']);
  }
});

test("cat follows on from the last lines", async (t) => {
  const box = relay(t);
  await box.start();
  await box.store(logs(["old", "before", "match 1", "after", "far"]));
  const cat = launch(t, [...LJD, "cat", box.spool, "--json", "-f", "-n", "1", "--grep", "match", "-C", "1"]);
  await until(() => cat.stdout.includes("after"));
  await box.store(logs("near"), logs(["match 2", "last"]));
  await until(() => cat.stdout.includes("last"));
  const printed = cat.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).message);
  assert.deepEqual(printed, ["before", "match 1", "after", "near", "match 2", "last"]);
});

test("on a terminal cat colours its lines unless NO_COLOR is set, and a record's escapes stay text", async () => {
  const command = [...LJD, "cat", card(), "--severity", "error"].join(" ");
  const shown = async (NO_COLOR) =>
    (await runProgram(["script", "-qec", command, "/dev/null"], { env: { TERM: "xterm", NO_COLOR } })).stdout;
  const coloured = await shown("");
  assert.ok(coloured.includes("\x1b[1;31mERROR\x1b[0m") && coloured.includes("no \\u001b[2Jcarrier"), coloured);
  assert.match(await shown("1"), /^\S+ ERROR test: no \\u001b\[2Jcarrier\r\n$/);
});

test("a time of day is in the device's zone", async () => {
  const spool = spoolWriter(100);
  const anHourAgo = Date.now() - 3_600_000;
  spool.append(newRecord({ body: "then", timeUnixNano: `${anHourAgo}000000` }));
  const local = new Date(anHourAgo + 5.5 * 3_600_000).toISOString().slice(11, 23);
  const { stdout } = await ljd(["cat", spool.directory, "--count", "--since", local, "--until", local], {
    env: { TZ: "IST-5:30" },
  });
  assert.equal(stdout, "1\n");
});

test("what cat --json prints can be fed back to its conditions, and to an input that parses JSON", async (t) => {
  const first = relay(t);
  await first.start();
  const records = [
    { body: "plain\nand \x7f", severityNumber: 10, severityText: "notice", attributes: { port: 2, time: "x" } },
    { body: { nested: [1.5, true] }, severityNumber: 18, traceId: Buffer.alloc(16, 1), spanId: Buffer.alloc(8, 2) },
    { body: "ERROR in a line that has no severity" },
    { body: "only a word", severityText: "Warning" },
  ].map((record, index) => ({ ...record, timeUnixNano: `174108333${index}123456789` }));
  await first.store(logsOf(records, { "host.name": "gw7", "service.name": "modemd", "logjet.tag": "a.b", site: 4 }));
  const { stdout, lines } = await first.run("cat", "--json");
  for (const line of lines) {
    const { time, severity = "info" } = JSON.parse(line);
    const again = await first.run("cat", "--json", "--since", time, "--until", time, "--severity", severity);
    assert.deepEqual(again.lines, [line]);
  }

  const listen = freeAddress();
  const second = relay(t, { inputs: [{ type: "socket", listen, parse: "json" }] });
  await second.start();
  connect(portOf(listen), HOST).end(stdout);
  await until(async () => (await second.messages()).length === records.length);
  assert.deepEqual((await second.run("cat", "--json")).lines, lines);
});

test("replay sends only the log records that meet its conditions", async (t) => {
  const [address, received] = [freeAddress(), []];
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    received.push(...(request.url === "/v1/logs" ? textsIn("logs", body) : [request.url]));
    response.writeHead(200, { "content-type": "application/x-protobuf" }).end();
  });
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(portOf(address), HOST), "listening");
  const conditions = ["--boot", "-1", "--grep", "line [27]|ready"];
  const { status, stdout } = await ljd(["replay", "--path", card(), "--dest", `http://${address}`, ...conditions]);
  assert.deepEqual([status, received], [0, ["line 2", "line 7"]]);
  assert.match(stdout, /: 2 items delivered\n/);
});
