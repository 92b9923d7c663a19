import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ARCHITECTURES } from "../../cross/architectures.ts";
import { outputOf, relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { blocksIn } from "../support/reference-format.ts";
import { stage } from "../support/release.ts";

const CODECS = ["none", "lz4", "zstd"];

test("each architecture carries on the others' spool, and reads what they wrote with every codec", async (t) => {
  const executables = ARCHITECTURES.map(stage);
  const box = relay(t);
  const lines = [];
  for (const codec of CODECS) {
    box.reconfigure({ "file.codec": codec });
    for (const executable of executables) {
      const daemon = await box.start({ executable });
      lines.push(`${codec} ${lines.length} `.repeat(200));
      await box.store(logs(lines.at(-1)));
      assert.equal(await daemon.stop(), 0);
    }
  }

  const segments = readdirSync(box.spool).filter((name) => name.endsWith(".logjet"));
  const blocks = segments.flatMap((name) => blocksIn(readFileSync(join(box.spool, name))));
  assert.equal(new Set(blocks.map(({ codec }) => codec)).size, CODECS.length);
  for (const executable of executables) {
    const printed = await outputOf([...executable, "cat", "--json", box.spool]);
    assert.deepEqual(
      printed.match(/.+/g).map((line) => JSON.parse(line).message),
      lines,
    );
  }
});
