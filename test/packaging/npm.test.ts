import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, scratch } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { outputOf, relay } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";

const INSTALL = ["npm", "install", "--prefer-offline", "--no-audit", "--no-fund"];

async function assertRelays(t, ljd) {
  const cwd = scratch();
  assert.match(await outputOf([ljd, "--plugins"], { cwd }), /syslog/);
  const collector = await httpCollector(t);
  const box = relay(t, { sinks: [{ type: "otlp", url: collector.url }] });
  const daemon = await box.start({ executable: [ljd], cwd });
  await box.store(logs("relayed"));
  await collector.expect(["relayed"]);
  assert.equal(await daemon.stop(), 0);
}

test("installed globally from npm pack's tarball, ljd relays a record", async (t) => {
  const cwd = scratch();
  const tarball = await outputOf(["npm", "pack", "--silent", "--pack-destination", cwd], { cwd: ROOT });
  await outputOf([...INSTALL, "--global", "--prefix", cwd, join(cwd, tarball.trim())], { cwd });
  await assertRelays(t, join(cwd, "bin/ljd"));
});

test("installed into a project from a git URL, with no scripts allowed, ljd builds itself and relays a record", async (t) => {
  const cwd = scratch();
  writeFileSync(join(cwd, "package.json"), "{}");
  await outputOf([...INSTALL, "--ignore-scripts", `git+file://${ROOT}`], { cwd });
  await assertRelays(t, join(cwd, "node_modules/.bin/ljd"));
});
