import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { ROOT, scratch } from "../support/basics.ts";
import { runProgram } from "../support/ljd.ts";

test("the import rule refuses an import that points up or sideways", async () => {
  const source = scratch();
  const files = {
    "store/fine.ts": 'import { a } from "../system/a.ts";',
    "store/up.ts": 'import type { B } from "../delivery/b.ts";',
    "sinks/sideways.ts": 'await import("../inputs/c.ts");',
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(source, name)), { recursive: true });
    writeFileSync(join(source, name), text);
  }
  const { status, stderr } = await runProgram([process.execPath, "--import=tsx", "build/check-imports.ts", source], {
    cwd: ROOT,
  });
  assert.equal(status, 1);
  assert.deepEqual(stderr.trim().split("\n").sort(), [
    "src/sinks/sideways.ts: may not import src/inputs/c.ts",
    "src/store/up.ts: may not import src/delivery/b.ts",
  ]);
});
