import assert from "node:assert/strict";
import { copyFileSync, cpSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { freeAddress, ROOT, scratch, until } from "../support/basics.ts";
import { launch, runProgram, writeConfig } from "../support/ljd.ts";
import { namespace } from "../support/namespace.ts";

const BUILT = join(ROOT, "dist/ljd");

test("the command that the first run prints sends a line, and the line appears", async (t) => {
  const overrides = [`file.path=${scratch()}`, `inputs.0.listen=${freeAddress()}`, `inputs.1.listen=${freeAddress()}`];
  const run = launch(
    undefined,
    [process.execPath, "--import=tsx", "examples/first-run.ts", ...overrides.flatMap((each) => ["--set", each])],
    { cwd: ROOT },
  );
  t.after(() => run.stop());
  const [command] = await until(() => /curl .*\n/.exec(run.stdout));
  assert.equal((await runProgram(["sh", "-c", command], { env: { no_proxy: "*" } })).stdout, "{}");
  await until(() => /Z INFO hello from the van\n/.test(run.stdout));
  assert.equal(await run.stop(), 0);
});

test("the executable runs alone, in a root that has nothing else but the C library", async (t) => {
  const root = scratch();
  for (const library of (await runProgram(["ldd", BUILT])).stdout.match(/\/\S+/g)) {
    mkdirSync(join(root, dirname(library)), { recursive: true });
    cpSync(library, join(root, library), { dereference: true });
  }
  for (const directory of ["proc", "tmp", "etc"]) mkdirSync(join(root, directory));
  copyFileSync(BUILT, join(root, "ljd"));
  writeConfig({ inputs: [{ type: "otlp-http", listen: freeAddress() }] }, join(root, "etc"));
  const mounts = await namespace(t, `mount --rbind /proc ${root}/proc`);
  const daemon = launch(t, [...mounts.enter, "unshare", "--root", root, "/ljd"]);
  await daemon.untilLogged(/ready$/);
  assert.equal(await daemon.stop(), 0);
});
