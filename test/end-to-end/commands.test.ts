import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freeAddress, noise, numbered, ROOT, scratch, until } from "../support/basics.ts";
import { grpcCollector, httpCollector } from "../support/collector.ts";
import { LJD, launch, ljd, relay, runProgram, writeConfig } from "../support/ljd.ts";
import { logs, metrics } from "../support/otlp.ts";
import { foreignBlock } from "../support/reference-format.ts";

const contentsOf = (directory) => readdirSync(directory).map((name) => [name, readFileSync(join(directory, name))]);

/** A stopped relay with one segment for each line. */
async function storedLines(t, lines, keys = {}) {
  const stored = relay(t, { "file.size": "1b", "add-host-name": false, ...keys });
  const daemon = await stored.start();
  await stored.store(...lines.map((line) => logs(line)));
  await daemon.stop();
  return stored;
}

test("--help and --version answer, and wrong usage exits 2 with a hint", async () => {
  assert.equal(
    (await ljd(["--version"])).stdout,
    `ljd ${JSON.parse(readFileSync(join(ROOT, "package.json"))).version}\n`,
  );
  assert.match((await ljd(["--help"])).stdout, /^ {2}prune /m);
  assert.match((await ljd(["cat", "-h"])).stdout, /--follow/);
  const cases = [
    [["segmnts"], /did you mean "segments"/],
    [["cat", "--jsno"], /did you mean "--json"/],
    [["inspect"], /usage: ljd inspect PATH/],
    [["prune"], /one of --keep-files and --keep-bytes/],
    [["prune", "--keep-files", "x"], /--keep-files: expected a whole number/],
    [["cat", "--since", "04/03/2025"], /--since: expected a time/],
    [["-c"], /-c needs a value/],
    [["check", "-c", "/nonexistent.conf"], /no such file/],
  ];
  for (const [args, message] of cases) {
    const { status, stderr } = await ljd(args);
    assert.deepEqual([status, message.test(stderr)], [2, true], stderr);
  }
});

test("check writes nothing, and serve refuses a bad file before it writes anything", async (t) => {
  const good = relay(t);
  assert.equal((await ljd(["check", "--config", good.config])).status, 0);
  const bad = writeConfig(`file.path: ${good.spool}\ncolector.url: x\n`);
  for (const command of ["check", "serve"]) {
    const { status, stderr } = await ljd([command, "-c", bad]);
    assert.deepEqual([status, stderr], [2, `${bad}:2:1: unknown key "colector.url"; did you mean "collector.url"?\n`]);
  }
  assert.equal(existsSync(good.spool), false);
});

test("an address that is in use is a clear failure", async (t) => {
  const { address } = await httpCollector(t);
  const { status, stderr } = await relay(t, { inputs: [{ type: "otlp-http", listen: address }] }).run("serve");
  assert.deepEqual([status, stderr.includes(`cannot listen on ${address}: the address is in use`)], [1, true]);
});

test("segments lists in numeric order, and prune keeps what it is told to", async (t) => {
  const stored = await storedLines(
    t,
    numbered(12).map((line) => line.padEnd(7)),
    { "file.codec": "none", "file.name": "app.logjet" },
  );
  writeFileSync(join(stored.spool, "app-12.logjet"), "");
  const where = ["--path", stored.spool, "--name", "app.logjet"];
  const { lines } = await ljd(["segments", ...where]);
  const [, size] = /size_bytes=(\d+)/.exec(lines[10]);
  assert.deepEqual(lines.slice(10).toSpliced(1, 1), [
    `segment=10 file=${stored.spool}/app-10.logjet size_bytes=${size} records=1 first_seq=11 last_seq=11`,
    `segment=12 file=${stored.spool}/app-12.logjet size_bytes=0 records=0 first_seq=- last_seq=-`,
  ]);
  const remaining = async (...args) => {
    assert.equal((await ljd(["prune", ...where, ...args])).status, 0);
    return (await stored.run("segments")).lines.length;
  };
  assert.equal(await remaining("--keep-files", "1", "--dry-run"), 13);
  assert.equal(await remaining("--keep-files", "10"), 10);
  assert.equal(await remaining("--keep-bytes", String(size * 2 + 20)), 4);
  assert.equal(await remaining("--keep-files", "0"), 1);
  assert.match(
    (await ljd(["segments", "--path", stored.spool, "--name", "bar.logjet"])).stderr,
    /try --name app.logjet/,
  );
});

test("pruning beside a full daemon makes room, and the sink counts the loss", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const live = relay(t, { "file.max-total": 128, sinks: [{ type: "otlp", url: collector.url }] });
  const daemon = await live.start();
  await until(async () => (await live.post(logs(noise(9000)))).status === 503);
  await live.run("prune", "--keep-files", "1");
  await live.store(logs("after"));
  await collector.up();
  await collector.expectAtLeastOnce(["after"]);
  await daemon.untilLogged(/lost \d+ log records?/);
});

test("inspect lists records, and finds those that are not OTLP", async () => {
  const file = join(scratch(), "copied.bin");
  writeFileSync(
    file,
    foreignBlock([
      { seq: 7n, time: 9n, payload: logs("a") },
      { seq: 8n, time: 9n, type: 3, payload: Buffer.from([10, 99]) },
    ]),
  );
  assert.deepEqual((await ljd(["inspect", file])).lines, [
    `file=${file}`,
    `type=Logs seq=7 ts=9 payload_len=${logs("a").length}`,
    "type=Traces seq=8 ts=9 payload_len=2",
    "stats blocks_ok=1 blocks_bad=0 bytes_skipped=0 records_ok=2",
  ]);
  const verified = await ljd(["inspect", file, "--verify-otlp"]);
  assert.deepEqual(
    [verified.status, verified.lines.map((line) => line.includes("invalid_otlp"))],
    [1, [false, false, true, false]],
  );
});

test("cat selects by time, severity and text, and lets no log drive the terminal", async (t) => {
  const at = (seconds) => `${1_741_083_330 + seconds}000000000`;
  const stored = await storedLines(t, [
    {
      body: "door open",
      timeUnixNano: at(0),
      severityNumber: 9,
      attributes: [{ key: "__proto__", value: { intValue: "9007199254740993" } }],
    },
    { body: "pump failed", timeUnixNano: at(60), severityNumber: 17 },
    { body: "\x1b[2J\u009bforged\nline", timeUnixNano: at(120), severityNumber: 13, severityText: "Warning" },
  ]);
  assert.deepEqual((await stored.run("cat")).lines, [
    "2025-03-04T10:15:30Z INFO test: door open __proto__=9007199254740993",
    "2025-03-04T10:16:30Z ERROR test: pump failed",
    "2025-03-04T10:17:30Z Warning test: \\u001b[2J\\u009bforged\\nline",
  ]);
  assert.equal(
    (await ljd(["cat", stored.spool, "--json"])).lines[0],
    '{"time":"2025-03-04T10:15:30Z","severity":"INFO","severityNumber":9,"message":"door open","service":"test","fields":{"__proto__":9007199254740993}}',
  );
  assert.deepEqual(await stored.messages("--since", "2025-03-04 10:16", "--until", "2025-03-04T11:17:00+01:00"), [
    "pump failed",
  ]);
  assert.deepEqual(await stored.messages("--grep", "^d.*n$"), ["door open"]);
  assert.deepEqual(await stored.messages("--since", "1h"), []);
  assert.equal((await stored.run("cat", "--severity", "WARN", "--count")).stdout, "2\n");
});

test("cat --follow goes on across segments, and cat ends quietly when its reader does", async (t) => {
  const live = relay(t, { "file.size": 1 });
  await live.start();
  await live.store(logs("line 0"));
  const follower = launch(t, [...LJD, "cat", "--follow", "--json", live.spool]);
  await until(() => follower.stdout);
  await live.store(
    ...numbered(40)
      .slice(1)
      .map((line) => logs(line)),
  );
  await until(() => follower.stdout.includes("line 39"));
  assert.deepEqual(
    follower.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).message),
    numbered(40),
  );
  await live.store(logs(numbered(20_000)));
  const piped = await runProgram(["bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", ...LJD, "cat", live.spool]);
  assert.deepEqual([piped.status, piped.lines.length, piped.stderr], [0, 1, ""]);
});

test("replay sends a spool to every collector, and changes nothing on disk", async (t) => {
  const [http, grpc] = [await httpCollector(t), await grpcCollector(t)];
  const stored = relay(t, {
    "collector.url": [`${http.url}/custom/logs`, { url: grpc.url, headers: { tenant: "vans" } }],
  });
  const daemon = await stored.start();
  await stored.store(...numbered(30).map((line) => logs(line)));
  await stored.post(metrics("m"), { signal: "metrics" });
  await daemon.stop("SIGKILL");
  const before = contentsOf(stored.spool);
  const { status, lines, stderr } = await stored.run("replay");
  assert.deepEqual(
    [status, lines, stderr],
    [0, ["collector: 31 items delivered", "collector-2: 31 items delivered"], ""],
  );
  for (const collector of [http, grpc])
    assert.deepEqual([collector.texts(), collector.texts("metrics")], [numbered(30), ["m"]]);
  assert.deepEqual(
    [http.requests.map(({ path }) => path).sort(), grpc.requests[0].headers.tenant],
    [["/custom/logs", "/custom/metrics"], "vans"],
  );
  assert.deepEqual(contentsOf(stored.spool), before);
});

test("replay reports what is refused and exits 1, as it does when nobody answers", async (t) => {
  const stored = await storedLines(t, ["a", "bad", "c"]);
  const collector = await httpCollector(t, { answer: ({ texts }) => (texts.includes("bad") ? 400 : undefined) });
  const [refused, unanswered] = await Promise.all([
    stored.run("replay", "--dest", collector.address),
    stored.run("replay", "--dest", freeAddress()),
  ]);
  assert.deepEqual(
    [refused.status, refused.lines, collector.texts()],
    [1, ["collector: 2 items delivered, 1 refused"], ["a", "c"]],
  );
  assert.match(refused.stderr, /400 from .*refused 1 log record at seq=2/);
  assert.deepEqual([unanswered.status, /giving up: .*connection refused/.test(unanswered.stderr)], [1, true]);
});

test("replay draws a progress bar on a terminal", async (t) => {
  const stored = await storedLines(t, ["a"]);
  const { url } = await httpCollector(t);
  const command = [...LJD, "replay", "-c", stored.config, "--dest", url].join(" ");
  assert.match((await runProgram(["script", "-qec", `stty cols 80; ${command}`, "/dev/null"])).stdout, /\[=+\] 100%/);
});

test("a removed sink's records are held until it is forgotten, which a running daemon notices", async (t) => {
  const collector = await httpCollector(t);
  const stored = await storedLines(t, ["a", "b"], { sinks: [{ name: "old", type: "otlp", url: freeAddress() }] });
  assert.equal((await stored.run("forget", "old")).status, 2);
  stored.reconfigure({ sinks: [{ name: "new", type: "otlp", url: collector.url }] });
  const daemon = await stored.start();
  await collector.expect(["a", "b"]);
  assert.match(daemon.stderr, /sink "old" is not configured; holding 2 log records/);
  assert.deepEqual((await stored.run("forget", "old")).lines, ['forgot sink "old": 2 log records counted as lost']);
  await until(async () => (await stored.messages()).length <= 1);
  assert.equal((await stored.run("forget", "old")).status, 1);
  await daemon.stop();
  assert.doesNotMatch((await stored.start()).stderr, /old/);
});

test("commands on a place that does not exist say so", async () => {
  const empty = join(scratch(), "empty");
  for (const args of [
    ["cat", empty],
    ["inspect", empty],
    ["segments", "--path", empty],
  ]) {
    const { status, stderr } = await ljd(args);
    assert.deepEqual([status, /no such/.test(stderr)], [1, true]);
  }
  mkdirSync(empty);
  assert.match((await ljd(["cat", "--count", scratch()])).stderr, /there is no spool in/);
});

test("replay does not send a spool to the daemon's own input by default", async () => {
  const config = writeConfig({ "file.path": scratch(), inputs: [{ type: "otlp-http" }] });
  const { status, stderr } = await ljd(["replay", "-c", config]);
  assert.deepEqual([status, /give --dest/.test(stderr)], [2, true]);
});

test("check describes a bridge's file as a bridge", async () => {
  const config = writeConfig({ "upstream.replay": [freeAddress(), freeAddress()], sinks: [{ type: "stdout" }] });
  assert.deepEqual((await ljd(["check", "-c", config])).lines, ["ok: a bridge from 2 appliances to 1 destination"]);
});
