// What is still on the disk is read, and what is not is a gap. The rotations are logrotate's own where it has them.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs, { appendFileSync as append, renameSync as rename, writeFileSync as write } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { addon } from "../../src/system/addon.ts";
import { noise, numbered, scratch, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { inputWhen, tailRelay } from "../support/text-relay.ts";

const linesOf = (texts) => texts.map((text) => `${text}\n`).join("");

function logrotate(path, ...directives) {
  const directory = scratch();
  write(join(directory, "conf"), `${path} {\n${["rotate 9", "create", ...directives].join("\n")}\n}\n`, {
    mode: 0o644,
  });
  execFileSync("/usr/sbin/logrotate", ["-f", "-s", join(directory, "state"), join(directory, "conf")]);
}

const inputOf = async (box) => Object.values((await box.status()).inputs)[0];

const caughtUp = (box) => inputWhen(box, ({ state }) => state === "ok");

/** Stores a first line, does `meanwhile` with the daemon down, and gives the lines after the first and the gaps. */
async function afterDowntime(box, meanwhile) {
  write(box.at(), "first\n");
  const daemon = await box.start();
  await box.expect(["first"]);
  await daemon.stop();
  meanwhile();
  await box.start();
  const { gaps } = await caughtUp(box);
  return [(await box.messages()).slice(1), gaps];
}

for (const directives of [
  ["compress"],
  ["compress", "delaycompress"],
  ["compress", "copytruncate"],
  ["compress", "compresscmd /usr/bin/zstd", "compressext .zst"],
  ["compress", "extension .log"],
  ["compress", "olddir old", "createolddir"],
  ["compress", "olddir kept", "createolddir"],
  ["start 0"],
])
  test(`three rotations while it is down, with the clock going back: ${directives.join(", ")}`, async (t) => {
    const box = tailRelay(t);
    write(box.at(), "history\n");
    logrotate(box.at(), ...directives);
    const found = await afterDowntime(box, () => {
      for (const [index, line] of ["a", "b", "c"].entries()) {
        append(box.at(), `${line}\n`);
        fs.utimesSync(box.at(), 1000 + index, 1000 + index);
        logrotate(box.at(), ...directives);
      }
      append(box.at(), "d\n");
    });
    assert.deepEqual(found, [["a", "b", "c", "d"], 0]);
  });

test("a dated file that was made and compressed while it was down is read", async (t) => {
  const box = tailRelay(t, "app*.log");
  const found = await afterDowntime(box, () => write(box.at("app2-2025-03-04.log.gz"), gzipSync("a\n")));
  assert.deepEqual(found, [["a"], 0]);
});

const LOSSES = {
  "the file is deleted": [(at) => [fs.rmSync(at()), write(at(), "new\n")], ["new"]],
  "the file is truncated": [(at) => write(at(), "new\n"), ["new"]],
  "a generation between two others is missing": [
    (at) => [rename(at(), at("app.log.3")), write(at("app.log.1"), "third\n"), write(at(), "new\n")],
    ["unread", "third", "new"],
  ],
  "a generation is compressed with xz": [
    (at) => [logrotate(at(), "compress", "compresscmd /usr/bin/xz", "compressext .xz"), append(at(), "new\n")],
    ["new"],
  ],
  "a gzip file is cut short": [
    (at) => [
      rename(at(), at("app.log.2")),
      write(at("app.log.1.gz"), gzipSync("cut\n").subarray(0, 11)),
      write(at(), "new\n"),
    ],
    ["unread", "new"],
  ],
};
for (const [name, [lose, expected]] of Object.entries(LOSSES))
  test(`it is a gap if ${name} while it is down`, async (t) => {
    const box = tailRelay(t);
    const [messages, gaps] = await afterDowntime(box, () => [append(box.at(), "unread\n"), lose(box.at)]);
    assert.deepEqual(messages, expected);
    assert.ok(gaps > 0);
  });

for (const [directives, lines, expected] of [
  [[], ["a"], [["a"], 0]],
  [["compress"], ["a"], [["a"], 0]],
  [["copytruncate"], ["a"], [["a"], 0]],
  [[], ["a", "b"], [["b"], 1]],
])
  test(`a log that was empty and keeps one rotation has ${expected[1]} gaps after ${lines.length} rotations: ${directives}`, async (t) => {
    const box = tailRelay(t);
    write(box.at(), "");
    const daemon = await box.start();
    await caughtUp(box);
    await daemon.stop();
    for (const line of lines) {
      append(box.at(), `${line}\n`);
      logrotate(box.at(), "rotate 1", ...directives);
    }
    append(box.at(), "last\n");
    await box.start();
    await box.expect([...expected[0], "last"]);
    assert.equal((await caughtUp(box)).gaps, expected[1]);
  });

test("it is no gap if a file that was read is compressed with xz", async (t) => {
  const box = tailRelay(t);
  const rotate = () => logrotate(box.at(), "compress", "compresscmd /usr/bin/xz", "compressext .xz");
  assert.deepEqual(await afterDowntime(box, () => [rotate(), append(box.at(), "new\n")]), [["new"], 0]);
});

test("two rotations while the process is stopped skip nothing, and a truncation then is a gap", async (t) => {
  const box = tailRelay(t);
  write(box.at(), "1\n");
  const { child } = await box.start();
  await box.expect(["1"]);
  const whileStopped = async (act) => {
    child.kill("SIGSTOP");
    await until(() => /\) T /.test(fs.readFileSync(`/proc/${child.pid}/stat`, "utf8")));
    act();
    child.kill("SIGCONT");
  };
  await whileStopped(() => {
    for (const line of ["2", "3"]) [append(box.at(), `${line}\n`), logrotate(box.at())];
    append(box.at(), "4\n");
  });
  await box.expect(["1", "2", "3", "4"]);
  assert.equal((await caughtUp(box)).gaps, 0);
  await whileStopped(() => [append(box.at(), "5\n"), write(box.at(), "6\n")]);
  await box.expect(["1", "2", "3", "4", "6"]);
  assert.equal((await caughtUp(box)).gaps, 1);
});

test("follows a link whose target is rotated in another directory", async (t) => {
  const [box, target] = [tailRelay(t), join(scratch(), "0.log")];
  write(target, "1\n");
  fs.symlinkSync(target, box.at());
  const daemon = await box.start();
  await box.expect(["1"]);
  logrotate(target, "compress");
  append(target, "2\n");
  await box.expect(["1", "2"]);
  await daemon.stop();
  for (const line of ["3", "4"]) [append(target, `${line}\n`), logrotate(target, "compress")];
  await box.start();
  await box.expect(["1", "2", "3", "4"]);
  assert.equal((await caughtUp(box)).gaps, 0);
});

/** A relay whose store is full, and a way to write to its log. */
async function stalled(t) {
  const collector = await httpCollector(t, { down: true });
  const box = tailRelay(t, "app.log", {}, { "file.max-total": "1MiB", sinks: [{ type: "otlp", url: collector.url }] });
  const written = [];
  const log = (count) => {
    const lines = Array.from({ length: count }, (_, index) => written.length + index).map(
      (n) => `${n} ${noise(1000, n)}`,
    );
    written.push(...lines);
    append(box.at(), linesOf(lines));
  };
  log(2000);
  const daemon = await box.start();
  await daemon.untilLogged(/reached file.max-total/);
  return { box, daemon, collector, written, log };
}

test("copy-and-truncate rotations with a full store are read from the copies", async (t) => {
  const { box, collector, written, log } = await stalled(t);
  for (let round = 0; round < 3; round++) [logrotate(box.at(), "copytruncate", "compress", "delaycompress"), log(200)];
  assert.equal((await inputOf(box)).state, "behind");
  await collector.up();
  await collector.expect(written);
  assert.equal((await caughtUp(box)).gaps, 0);
});

test("with a full store it holds few deleted files open, and counts the rest as gaps, also at a restart", async (t) => {
  const { box, daemon, log } = await stalled(t);
  const descriptors = `/proc/${daemon.child.pid}/fd`;
  const linkOf = (fd) => {
    try {
      return fs.readlinkSync(join(descriptors, fd));
    } catch {
      return "";
    }
  };
  const open = (name) => fs.readdirSync(descriptors).filter((fd) => linkOf(fd) === name).length;
  // The daemon also opens a file just to look into it. It has taken the file on only once it watches it.
  const isWatched = (path) =>
    fs
      .readdirSync(descriptors)
      .filter((fd) => linkOf(fd).includes("inotify"))
      .map((fd) => fs.readFileSync(`/proc/${daemon.child.pid}/fdinfo/${fd}`, "latin1"))
      .some((watches) => watches.includes(` ino:${fs.statSync(path).ino.toString(16)} `));
  for (let round = 0; round < 40; round++) {
    rename(box.at(), box.at("app.log.1"));
    log(20);
    await until(() => isWatched(box.at()) && open(box.at()) === 1);
  }
  await inputWhen(box, ({ gaps }) => gaps === 35);
  assert.equal(open(box.at("app.log.1 (deleted)")), 4);
  await daemon.stop();
  await box.start();
  await inputWhen(box, ({ gaps }) => gaps === 39);
});

test("a checkpoint of release 0.1.0 resumes with no repeat and no gap", async (t) => {
  const box = tailRelay(t, "app.log", { name: "app" });
  const crcOf = (text) => addon().crc32c(Buffer.from(text), 0, Buffer.byteLength(text), 0);
  const saved = (text, inode, modifiedMs) => {
    const sample = [text.length, crcOf(text)];
    const mark = { offset: text.length, head: sample, tail: sample };
    return { path: box.at(), inode, mark, resumeAt: text.length, modifiedMs, bornMs: 0 };
  };
  await (await box.start()).stop();
  const state = join(box.spool, "inputs", fs.readdirSync(join(box.spool, "inputs"))[0]);
  const entries = [
    ["paths", [box.at()]],
    ["1", saved("long gone\n", "1:1", 1e6)],
    ["2", saved("read\n", "1:2", 3e6)],
  ].map((entry) => JSON.stringify(entry));
  write(state, linesOf(entries.map((json) => `${crcOf(json).toString(16).padStart(8, "0")} ${json}`)));
  write(box.at("app.log.3.gz"), gzipSync("history\n"));
  fs.utimesSync(box.at("app.log.3.gz"), 2000, 2000);
  write(box.at("app.log.2.gz"), gzipSync("read\na\n"));
  write(box.at("app.log.1"), "b\n");
  write(box.at(), "c\n");
  await box.start();
  await box.expect(["a", "b", "c"]);
  assert.equal((await caughtUp(box)).gaps, 0);
});

test("1,500 files take turns with 1,024 descriptors", async (t) => {
  const box = tailRelay(t, "*.log");
  const names = numbered(1500, "file");
  for (const name of names) write(box.at(`${name}.log`), `${name}\nhalf of `);
  const daemon = await box.start({ wrapper: ["prlimit", "--nofile=1024"] });
  await box.events(1500);
  for (const name of names) append(box.at(`${name}.log`), `${name}\n`);
  await box.events(3000);
  assert.deepEqual((await box.messages()).sort(), names.flatMap((name) => [name, `half of ${name}`]).sort());
  assert.ok(fs.readdirSync(`/proc/${daemon.child.pid}/fd`).length < 320);
  assert.equal((await caughtUp(box)).gaps, 0);
});

test("says that a glob matches nothing, and that a file cannot be read", async (t) => {
  const box = tailRelay(t, "*.log");
  const withoutPrivilege = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"];
  await box.start({ wrapper: process.getuid() === 0 ? withoutPrivilege : [] });
  await inputWhen(
    box,
    ({ state, lastError }) => state === "not-reading" && /no file matches .*\*\.log/.test(lastError),
  );
  write(box.at(), "secret\n", { mode: 0 });
  await inputWhen(box, ({ lastError }) => /cannot read .*app\.log: permission denied/.test(lastError));
  fs.chmodSync(box.at(), 0o600);
  await box.expect(["secret"]);
  await caughtUp(box);
});

test("a file of zeros that is written in place gives each line once, also after a power cut's NULs", async (t) => {
  const box = tailRelay(t);
  write(box.at(), Buffer.alloc(256 * 1024));
  const fd = fs.openSync(box.at(), "r+");
  t.after(() => fs.closeSync(fd));
  const daemon = await box.start();
  fs.writeSync(fd, "one\ntw");
  await box.expect(["one"]);
  fs.writeSync(fd, "o\nhalf a li");
  await box.expect(["one", "two"]);
  await daemon.stop();
  append(box.at(), "next boot\rends in CR\r");
  await box.start();
  await box.expect(["one", "two", "half a li", "next boot", "ends in CR"]);
  assert.equal((await caughtUp(box)).gaps, 0);
});

for (const [encoding, encode, start] of [
  ["latin1", (text) => Buffer.from(text, "latin1"), ""],
  ["UTF-16LE", (text) => Buffer.from(text, "utf16le"), "\ufeff"],
  ["utf-16", (text) => Buffer.from(text, "utf16le").swap16(), "\ufeff"],
])
  test(`reads ${encoding} through a restart in the middle of a line`, async (t) => {
    const box = tailRelay(t, "app.log", { encoding });
    write(box.at(), encode(`${start}21 °C\r\ncaf`));
    const daemon = await box.start();
    await box.expect(["21 °C"]);
    await daemon.stop();
    append(box.at(), encode("é\n"));
    await box.start();
    await box.expect(["21 °C", "café"]);
    assert.deepEqual((await caughtUp(box)).warnings, []);
  });

test("without an encoding, status says that the text is not UTF-8", async (t) => {
  const box = tailRelay(t);
  write(box.at(), Buffer.from("21 °C\n", "latin1"));
  await box.start();
  await inputWhen(box, ({ warnings }) => /app\.log is not UTF-8/.test(warnings[0]));
});
