// Under each fault it refuses, says why, loses nothing that it acknowledged, and recovers by itself.
import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { noise, numbered, scratch, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { launch, outputOf, relay } from "../support/ljd.ts";
import { namespace } from "../support/namespace.ts";
import { logs } from "../support/otlp.ts";
import { IS_LONG } from "./form.ts";

const ROUNDS = IS_LONG ? 20 : 2;

const byShell =
  (begin, end) =>
  async ({ shell, disk }) => {
    await shell(`cd ${disk}; ${begin}`);
    return () => shell(`cd ${disk}; ${end}`);
  };

const injecting =
  (call, error) =>
  async ({ t, daemon }) => {
    const strace = launch(t, [
      "strace",
      "-f",
      "-o",
      "/dev/null",
      "-e",
      `trace=${call}`,
      "-e",
      `inject=${call}:error=${error}`,
      "-p",
      `${daemon.child.pid}`,
    ]);
    await strace.untilLogged(/attached/);
    return () => strace.stop("SIGINT");
  };

/** Each brings its fault about, and gives the way to clear it. */
const FAULTS = [
  ["a full disk", /file.min-free/, byShell("cat /dev/zero > filler", "rm filler")],
  ["no free inode", /ENOSPC/, byShell("n=0; while touch inode$((n += 1)); do :; done", "rm inode*")],
  // A file system cannot be remounted while a position is being saved.
  [
    "a read-only file system",
    /EROFS/,
    byShell("until mount -o remount,ro .; do sleep 0.1; done", "mount -o remount,rw ."),
  ],
  ["EIO from write", /EIO/, injecting("pwrite64", "EIO")],
  ["EIO from sync", /EIO/, injecting("fdatasync", "EIO")],
  ["EIO from a directory's sync", /EIO/, injecting("fsync", "EIO")],
];

for (const [name, why, bringAbout] of FAULTS) {
  test(`${name}, ${ROUNDS} times over`, async (t) => {
    const disk = scratch();
    const { enter, shell } = await namespace(t, `mount -t tmpfs -o size=2m,nr_inodes=200 tmpfs ${disk}`);
    const collector = await httpCollector(t, { down: true });
    // Each record then needs a file of its own, and leaves none open.
    const box = relay(t, {
      "file.path": join(disk, "spool"),
      "file.size": 1,
      sinks: [{ type: "otlp", url: collector.url }],
    });
    const daemon = await box.start({ wrapper: enter });
    const lines = numbered(ROUNDS + 1).map((line, index) => `${line} ${noise(5000, index)}`);
    await box.store(logs(lines[0]));

    for (const line of lines.slice(1)) {
      const clear = await bringAbout({ t, daemon, shell, disk });
      const refusal = await box.post(logs(`refused ${noise(5000)}`));
      assert.deepEqual([refusal.status, why.test(refusal.text)], [503, true], refusal.text);
      assert.match((await box.status()).store.lastError, why);
      await clear();
      await box.store(logs(line));
    }
    assert.match(daemon.logged(/refusing records until that clears/)[0], why);
    await collector.up();
    await collector.expect(lines);
  });
}

for (const [name, harm] of [
  ["deleted", rmSync],
  ["truncated", (path) => truncateSync(path, 0)],
]) {
  test(`a segment that is ${name} while it is mapped costs no other, and the loss is counted`, async (t) => {
    const collector = await httpCollector(t, { down: true });
    const box = relay(t, { "file.size": "1MiB", sinks: [{ type: "otlp", url: collector.url }] });
    const daemon = await box.start();
    const lines = numbered(150).map((line, index) => `${line} ${noise(20_000, index)}`);
    await box.store(...lines.map((line) => logs(line)));
    const [first, newest] = [join(box.spool, "bar.logjet"), join(box.spool, "bar-2.logjet")];
    await until(() => readFileSync(`/proc/${daemon.child.pid}/maps`, "utf8").includes(first));
    harm(first);
    await collector.up();
    const drained = async () =>
      (await until(() => box.status().then(({ sinks }) => sinks[0].pending === 0 && sinks)))[0];
    const { delivered, lost } = await drained();
    assert.deepEqual([collector.survivors().length, delivered + lost], [delivered, 150]);
    assert.deepEqual(collector.survivors().slice(-97), lines.slice(-97));

    // The one being written.
    harm(newest);
    await until(async () => (await box.post(logs("after"))).status === 200);
    await collector.expectAtLeastOnce(["after"]);
  });
}

test("a spool whose whole directory is deleted is made again", async (t) => {
  const collector = await httpCollector(t);
  const box = relay(t, { sinks: [{ type: "otlp", url: collector.url }] });
  await box.start();
  await box.store(logs("before"));
  await collector.expect(["before"]);
  await until(() =>
    outputOf(["rm", "-r", box.spool]).then(
      () => true,
      () => false,
    ),
  );
  await until(async () => (await box.post(logs("after"))).status === 200);
  await collector.expect(["before", "after"]);
  assert.ok(readdirSync(box.spool).some((name) => name.endsWith(".logjet")));
  await assert.rejects(box.start(), /another ljd is using the spool/);
});
