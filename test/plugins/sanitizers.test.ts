import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { before, test } from "node:test";
import { build } from "esbuild";
import { buildAddon } from "../../build/addon.ts";
import { buildExecutable } from "../../build/executable.ts";
import { buildPlugins } from "../../build/plugins.ts";
import { CACHE } from "../../build/run.ts";
import { HOST } from "../../build/target.ts";
import { ROOT, scratch } from "../support/basics.ts";
import { runProgram, writeConfig } from "../support/ljd.ts";
import { IS_LONG } from "../torture/form.ts";
import { LOGCAT_CASES, SYSLOG_CASES } from "./cases.ts";

const flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1"];
const target = { ...HOST, workDirectory: join(CACHE, "sanitized"), flags };
const built = scratch();

before(async () => {
  await buildPlugins(target, join(built, "ingestors"));
  await buildAddon(target, join(built, "logjet.node"));
  await buildExecutable(target, join(built, "logjet.node"), join(built, "ljd"));
  execFileSync("cc", [
    ...flags,
    `-I${ROOT}/native/include`,
    join(import.meta.dirname, "fuzz.c"),
    "-ldl",
    "-o",
    join(built, "fuzz"),
  ]);
});

for (const [name, cases] of [
  ["syslog", SYSLOG_CASES],
  ["logcat", LOGCAT_CASES],
]) {
  test(`the ${name} plugin survives mutated lines under the sanitizers`, async () => {
    const rounds = (IS_LONG ? 10_000_000 : 100_000) * Number(process.env.RUNS ?? 1);
    const plugin = join(built, `ingestors/liblj_${name}_ingest.so`);
    const { status, stdout, stderr } = await runProgram([
      join(built, "fuzz"),
      plugin,
      process.env.SEED ?? "1",
      String(rounds),
      ...cases.map(([line]) => line),
    ]);
    assert.deepEqual([status, stderr], [0, ""]);
    assert.ok(Number(stdout) > rounds / 2);
  });
}

const preload = ["libasan.so", "libstdc++.so"].map((name) =>
  execFileSync("cc", [`-print-file-name=${name}`], { encoding: "utf8" }).trim(),
);
// Node frees little at exit, and the mapped reads have their own handler for SIGBUS.
const SANITIZED = ["env", `LD_PRELOAD=${preload.join(":")}`, "ASAN_OPTIONS=detect_leaks=0:handle_sigbus=0"];

test("the spool, wire and plugin tests pass with the addon and the plugins under the sanitizers", async () => {
  const command = [...SANITIZED, join(built, "ljd")];
  const env = { LJD: command.join(" "), NODE_TEST_CONTEXT: undefined };
  assert.ok((await runProgram([...command, "--plugins", "-c", writeConfig("")])).stdout.includes(built));
  const { status, stdout } = await runProgram(
    [process.execPath, "--import=tsx", "test/run.ts", "end-to-end/spool", "end-to-end/wire", "end-to-end/plugins"],
    { cwd: ROOT, env },
  );
  assert.equal(status, 0, stdout);
});

test("the addon's parsers survive fuzzing under the sanitizers", async () => {
  const script = join(built, "fuzz.mjs");
  // Bundled, since the loader of TypeScript does not run under the sanitizers.
  const banner = { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' };
  await build({
    entryPoints: [join(ROOT, "test/torture/fuzz.test.ts")],
    outfile: script,
    bundle: true,
    platform: "node",
    format: "esm",
    banner,
  });
  const env = { LJD_ADDON: join(built, "logjet.node"), NODE_TEST_CONTEXT: undefined };
  const { status, stdout, stderr } = await runProgram(
    [...SANITIZED, process.execPath, "--test-name-pattern=in C", script],
    { env },
  );
  assert.equal(status, 0, stdout + stderr);
  assert.match(stdout, /^# pass 4$/m);
});
