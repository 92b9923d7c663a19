import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { scratch } from "../support/basics.ts";
import { textRelay } from "../support/text-relay.ts";

/** Real journal files, written by systemd's own importer from its export format. */
function journal() {
  const directory = scratch();
  let count = 0;
  const field = ([key, value]) => {
    const bytes = Buffer.from(value);
    const length = Buffer.alloc(8);
    length.writeUInt32LE(bytes.length);
    return Buffer.concat([Buffer.from(`${key}\n`), length, bytes, Buffer.from("\n")]);
  };
  const entry = (boot, fields) => {
    const header = `__REALTIME_TIMESTAMP=${1_741_083_330_000_000 + ++count}\n__MONOTONIC_TIMESTAMP=${count}\n_BOOT_ID=${String(boot).repeat(32)}\n`;
    return Buffer.concat([Buffer.from(header), ...Object.entries(fields).map(field), Buffer.from("\n")]);
  };
  const add = (boot, ...entries) =>
    execFileSync("/lib/systemd/systemd-journal-remote", ["-o", join(directory, "box.journal"), "-"], {
      input: Buffer.concat(entries.map((fields) => entry(boot, fields))),
      stdio: "pipe",
    });
  return { directory, add };
}

test("follows the journal, and resumes after its cursor, also in an earlier boot", async (t) => {
  const { directory, add } = journal();
  const door = {
    MESSAGE: "door\nforced",
    PRIORITY: "3",
    SYSLOG_IDENTIFIER: "lock",
    _PID: "41",
    _HOSTNAME: "gw7",
    _SYSTEMD_UNIT: "lock.service",
    BADGE: "9",
  };
  add(1, door, { MESSAGE: Buffer.from("21\xb0C", "latin1") });
  const box = textRelay(t, { type: "journal", directory });
  const daemon = await box.start();
  const [{ severity, ...first }] = await box.events(2);
  assert.deepEqual(first, {
    time: "2025-03-04T10:15:30.000001Z",
    severityNumber: 17,
    message: "door\nforced",
    host: "gw7",
    service: "lock",
    fields: { "syslog.facility": 1, "syslog.procid": "41", "systemd.unit": "lock.service", BADGE: "9" },
  });
  add(1, { MESSAGE: "live" });
  await box.events(3);
  assert.equal(await daemon.stop(), 0);
  add(1, { MESSAGE: "last words" });
  add(2, { MESSAGE: "next boot" });
  await box.start();
  await box.expect(["door\nforced", "21\ufffdC", "live", "last words", "next boot"]);
});
