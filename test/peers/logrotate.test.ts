import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { numbered, scratch } from "../support/basics.ts";
import { runProgram } from "../support/ljd.ts";
import { tailRelay } from "../support/text-relay.ts";

for (const method of ["create", "copytruncate"]) {
  test(`every line arrives once through logrotate's ${method}, with the daemon up or down`, async (t) => {
    const box = tailRelay(t, "app.log*");
    const rules = join(scratch(), "rules");
    writeFileSync(rules, `${box.at()} {\n${method}\nrotate 9\ncompress\ndelaycompress\n}\n`, { mode: 0o644 });
    const written = [];
    const write = () => {
      const lines = numbered(50, `after ${written.length}:`);
      written.push(...lines);
      appendFileSync(box.at(), `${lines.join("\n")}\n`);
    };
    write();
    let daemon = await box.start();
    for (const isDown of [false, true, false, true]) {
      await box.expect(written);
      if (isDown) await daemon.stop();
      write();
      const { status, stderr } = await runProgram([
        "/usr/sbin/logrotate",
        "--force",
        "--state",
        `${rules}.state`,
        rules,
      ]);
      assert.equal(status, 0, stderr);
      write();
      if (isDown) daemon = await box.start();
    }
    await box.expect(written);
  });
}
