import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { freeAddress, scratch, until } from "../support/basics.ts";
import { launch, relay, runProgram } from "../support/ljd.ts";

test("promtool finds nothing wrong with /metrics, which has log-forwarder's names", async (t) => {
  const listen = freeAddress();
  const log = join(scratch(), "app.log");
  writeFileSync(log, '{"msg":"a","when":"never"}\nnot JSON\n');
  await relay(t, {
    admin: { listen, "metrics-prefix": "log_forwarder" },
    inputs: [{ type: "tail", paths: log, parse: "json" }],
    filters: [{ type: "timestamp", field: "when" }],
    sinks: [{ type: "null", budget: { daily: "1MiB" } }],
  }).start();
  const scrape = async () => (await fetch(`http://${listen}/metrics`)).text();
  const text = await until(() =>
    scrape().then((each) => each.includes('lines_published_total{sink="null"} 2') && each),
  );
  const { status, stdout, stderr } = await runProgram(["promtool", "check", "metrics"], { input: text });
  assert.deepEqual([status, stdout + stderr], [0, ""]);
  for (const line of [
    'lines_read_total{input="tail"} 2',
    'transform_errors_total{input="tail"} 1',
    'timestamp_parse_failures_total{input="tail"} 1',
    "files_watched 1",
    'publish_batch_size_bucket{sink="null",le="10"} 1',
    'publish_batch_flushes_total{sink="null",reason="timer",result="success"} 1',
  ])
    assert.ok(text.includes(`\nlog_forwarder_${line}\n`), line);
});

test("systemd's watchdog is fed", async (t) => {
  const socket = join(scratch(), "notify");
  const manager = launch(t, ["socat", "-d", "-d", "-u", `UNIX-RECV:${socket}`, "-"]);
  await manager.untilLogged(/starting data transfer/);
  await relay(t).start({ env: { NOTIFY_SOCKET: socket, WATCHDOG_USEC: "200000" } });
  await until(() => manager.stdout.startsWith("READY=1WATCHDOG=1WATCHDOG=1"));
});
