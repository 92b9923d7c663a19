// What `npm start` runs: the daemon on local.conf, and `ljd cat --follow` to show what arrives.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const args = ["-c", "examples/local.conf", ...process.argv.slice(2)];
const record = { severityNumber: 9, body: { stringValue: "hello from the van" } };
const request = JSON.stringify({ resourceLogs: [{ scopeLogs: [{ logRecords: [record] }] }] });

const daemon = spawn("dist/ljd", args, { stdio: ["ignore", "inherit", "pipe"] });
let address: string | undefined;
createInterface(daemon.stderr).on("line", (line) => {
  console.error(line);
  address ??= /listening on (\S+)/.exec(line)?.[1];
  if (!line.endsWith("ready")) return;
  console.log("\nSend it a log line from another terminal, and it appears here. Ctrl-C stops.\n");
  console.log(`  curl http://${address}/v1/logs -H 'Content-Type: application/json' -d '${request}'\n`);
  const follower = spawn("dist/ljd", ["cat", "--follow", ...args], { stdio: "inherit" });
  daemon.on("exit", () => follower.kill());
});

for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => daemon.kill(signal));
daemon.on("exit", (status) => {
  process.exitCode = status ?? 1;
});
