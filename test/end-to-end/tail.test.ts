import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs, { appendFileSync as append, renameSync as rename, writeFileSync as write } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { noise, numbered, scratch, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { ljd, writeConfig } from "../support/ljd.ts";
import { inputWhen, tailRelay } from "../support/text-relay.ts";

const linesOf = (texts) => texts.map((text) => `${text}\n`).join("");

test("reads a file that was rewritten in place while it was down", async (t) => {
  const box = tailRelay(t, "app.log", { tag: "app" });
  write(box.at(), "alpha-1\nalpha-2\n");
  const daemon = await box.start();
  const [{ tag, fields }] = await box.events(2);
  assert.deepEqual([tag, fields], ["app", { "log.file.path": box.at() }]);
  assert.equal(await daemon.stop(), 0);
  write(box.at(), "bravo-1\nbravo-2\nbravo-3\n");
  await box.start();
  await box.expect(["alpha-1", "alpha-2", "bravo-1", "bravo-2", "bravo-3"]);
});

test("reads rotations whose numbers leap and have any length, and counts no gap between them", async (t) => {
  const box = tailRelay(t, "app.log");
  write(box.at(), "first\n");
  const daemon = await box.start();
  await box.expect(["first"]);
  await daemon.stop();
  const suffixes = ["4000", "8000", "12000", "96000", "100000"];
  for (const suffix of suffixes) {
    rename(box.at(), box.at(`app.log.${suffix}`));
    write(box.at(), `after ${suffix}\n`);
  }
  await box.start();
  const messages = (await box.events(1 + suffixes.length)).map(({ message }) => message);
  assert.deepEqual(messages.sort(), [...suffixes.map((suffix) => `after ${suffix}`), "first"].sort());
  assert.equal((await box.status()).inputs[0].gaps, 0);
});

test("reads twins, a tiny file, and a twin that comes later", async (t) => {
  const box = tailRelay(t, "*.log");
  write(box.at("a.log"), "header\na\n");
  write(box.at("b.log"), "header\nb\n");
  write(box.at("c.log"), "tiny!\n");
  await box.start();
  await box.events(5);
  write(box.at("d.log"), "header\n");
  const messages = (await box.events(6)).map(({ message }) => message);
  assert.deepEqual(messages.sort(), ["a", "b", "header", "header", "header", "tiny!"]);
});

for (const isDown of [false, true]) {
  const when = isDown ? "while it is down" : "while it runs";
  const rotating = (name, glob, rotate, expected) =>
    test(`${name}, ${when}`, async (t) => {
      const box = tailRelay(t, glob);
      const writer = fs.openSync(box.at(), "w");
      t.after(() => fs.closeSync(writer));
      fs.writeSync(writer, "old-1\nold-2\n");
      let daemon = await box.start();
      await box.expect(["old-1", "old-2"]);
      if (isDown) await daemon.stop();
      rotate(box.at, writer);
      if (isDown) daemon = await box.start();
      await box.expect(["old-1", "old-2", ...expected]);
      await daemon.stop();
      append(box.at(), "last\n");
      await box.start();
      await box.expect(["old-1", "old-2", ...expected, "last"]);
    });

  for (const glob of ["app.log", "app.log*"]) {
    const copyAndTruncate = (at, writer) => {
      fs.writeSync(writer, "old-3\n");
      fs.copyFileSync(at(), at("app.log.1"));
      fs.truncateSync(at());
      fs.writeSync(writer, "new-1\n");
    };
    const renameAndCreate = (at, writer) => {
      rename(at(), at("app.log.1"));
      fs.writeSync(writer, "old-3\n");
      write(at(), "new-1\n");
    };
    rotating(`copy and truncate under ${glob}, with a writer that keeps its offset`, glob, copyAndTruncate, [
      "old-3",
      "new-1",
    ]);
    rotating(`rename under ${glob}`, glob, renameAndCreate, ["old-3", "new-1"]);
  }

  const compress = (at) => {
    write(at("app.log.1.gz"), gzipSync(fs.readFileSync(at())));
    fs.rmSync(at());
    write(at(), "new-1\n");
  };
  rotating("a compressed copy is not read", "app.log*", compress, ["new-1"]);
}

test("reads every generation that was rotated while it was down, oldest first", async (t) => {
  const box = tailRelay(t);
  write(box.at(), "1\n");
  const daemon = await box.start();
  await box.expect(["1"]);
  await daemon.stop();
  append(box.at(), "2\n");
  rename(box.at(), box.at("app.log.2"));
  for (const [index, name] of ["app.log.1", "app.log"].entries()) {
    write(box.at(name), `${index + 3}\n`);
    fs.utimesSync(box.at(name), Date.now() / 1000 + index + 1, Date.now() / 1000 + index + 1);
  }
  await box.start();
  await box.expect(["1", "2", "3", "4"]);
});

test("half a line waits through a restart, and a bad byte, a BOM and CRLF come out clean", async (t) => {
  const box = tailRelay(t);
  write(
    box.at(),
    Buffer.concat([Buffer.from("\ufefffirst\r\n \t\r\n"), Buffer.from("temp 21\xb0C ok\ndoor=", "latin1")]),
  );
  const daemon = await box.start();
  await box.events(2);
  await daemon.stop();
  await box.start();
  append(box.at(), "open\n");
  await box.expect(["first", "temp 21\ufffdC ok", "door=open"]);
});

test("cuts a long line on a character boundary, flags it, counts it and does not repeat it", async (t) => {
  const box = tailRelay(t, "app.log", { "max-line-bytes": 1024 });
  write(box.at(), `before\nx${"é".repeat(35_000)}\nafter\n`);
  const daemon = await box.start();
  const [, long] = await box.events(3);
  assert.equal(long.fields["logjet.truncated"], true);
  await daemon.stop();
  assert.equal(daemon.logged(/cut/).length, 1, daemon.stderr);
  append(box.at(), "last\n");
  await box.start();
  await box.expect(["before", `x${"é".repeat(511)}`, "after", "last"]);
});

test("the last stack trace comes after the timeout, and one that is still open survives a kill", async (t) => {
  const trace = "E pump failed\n  at prime()\n\n  at main()";
  const box = tailRelay(t, "app.log", { multiline: { start: "^[EI] ", timeout: "1h" } });
  write(box.at(), `I up\n${trace}\n`);
  const daemon = await box.start();
  await box.expect(["I up"]);
  await until(() =>
    fs
      .readFileSync(join(box.spool, "inputs", fs.readdirSync(join(box.spool, "inputs"))[0]), "utf8")
      .includes('"resumeAt":5'),
  );
  await daemon.stop("SIGKILL");
  box.reconfigure({ inputs: [{ type: "tail", paths: [box.at()], multiline: { start: "^[EI] " } }] });
  await box.start();
  await box.expect(["I up", trace]);
});

test("a line past 5 GiB of a sparse file, stamped 2040, is exact across a restart", async (t) => {
  const box = tailRelay(t, "app.log", { parse: "syslog" });
  write(box.at(), "");
  fs.truncateSync(box.at(), 5 * 2 ** 30 + 3);
  append(box.at(), "2040-02-01T00:00:00.000000001Z gw7 app: far\n");
  const daemon = await box.start();
  assert.equal((await box.events(1))[0].time, "2040-02-01T00:00:00.000000001Z");
  await daemon.stop();
  append(box.at(), "farther\n");
  await box.start();
  await box.expect(["far", "farther"]);
});

test("finds directories and FIFOs that appear later, and leaves out what is excluded", async (t) => {
  const box = tailRelay(t, "later/**/*.log", { exclude: ["debug*"] });
  await box.start();
  fs.mkdirSync(box.at("later/a/b"), { recursive: true });
  write(box.at("later/a/debug.log"), "no\n");
  write(box.at("later/a/b/x.log"), "deep\n");
  await box.expect(["deep"]);
  execFileSync("mkfifo", [box.at("later/pipe.log")]);
  await fs.promises.writeFile(box.at("later/pipe.log"), "first writer\n");
  await fs.promises.writeFile(box.at("later/pipe.log"), "second writer\n");
  await box.expect(["deep", "first writer", "second writer"]);
});

test("start: end skips only what was there at the first start", async (t) => {
  const box = tailRelay(t, "*.log", { start: "end" });
  write(box.at(), "history\n");
  const daemon = await box.start();
  append(box.at(), "news\n");
  await box.expect(["news"]);
  await daemon.stop();
  write(box.at("other.log"), "made while down\n");
  write(box.at("added.txt"), "more history\n");
  box.reconfigure({ inputs: [{ type: "tail", paths: [box.at("*.txt"), box.at("*.log")], start: "end" }] });
  await box.start();
  await box.expect(["news", "made while down"]);
});

for (const [damage, contents] of Object.entries({ emptied: "", zeroed: "\0".repeat(500) })) {
  test(`start: end with ${damage} checkpoints reads the live file again, and its rotations are a gap`, async (t) => {
    const box = tailRelay(t, "app.log", { start: "end" });
    write(box.at(), "");
    const daemon = await box.start();
    append(box.at(), "first\n");
    await box.expect(["first"]);
    await daemon.stop();
    append(box.at(), "rotated unread\n");
    rename(box.at(), box.at("app.log.1"));
    write(box.at(), "written while down\n");
    for (const name of fs.readdirSync(join(box.spool, "inputs"))) write(join(box.spool, "inputs", name), contents);
    await box.start();
    await box.expect(["first", "written while down"]);
    await inputWhen(box, ({ gaps }) => gaps === 1);
  });
}

test("a full store pauses reading, and nothing is lost or repeated", async (t) => {
  const collector = await httpCollector(t, { down: true });
  const box = tailRelay(t, "app.log", {}, { "file.max-total": "1MiB", sinks: [{ type: "otlp", url: collector.url }] });
  const lines = numbered(3000).map((line, index) => `${line} ${noise(1000, index)}`);
  write(box.at(), linesOf(lines));
  const daemon = await box.start();
  await daemon.untilLogged(/reached file.max-total/);
  await collector.up();
  await collector.expect(lines);
});

for (const [way, keys] of [
  ["straight", {}],
  ["through a filter", { filters: [{ type: "drop", when: { tag: "none" } }] }],
])
  test(`clean stops on a full store repeat no line that went ${way}`, async (t) => {
    const collector = await httpCollector(t, { down: true });
    const sinks = [{ type: "otlp", url: collector.url }];
    const box = tailRelay(t, "app.log", {}, { "file.max-total": "1MiB", sinks, ...keys });
    const lines = numbered(12_000).map((line, index) => `${line} ${noise(100, index)}`);
    write(box.at(), linesOf(lines));
    for (let round = 0; round < 2; round++) {
      const daemon = await box.start();
      await daemon.untilLogged(/reached file.max-total/);
      assert.equal(await daemon.stop(), 0);
    }
    await collector.up();
    await box.start();
    await collector.expect(lines);
  });

test("tailing logjet's own output is a configuration error", async () => {
  const [directory, link] = [scratch(), join(scratch(), "link")];
  fs.symlinkSync(directory, link);
  for (const [glob, keys] of [
    ["*.log", { sinks: [{ type: "file", path: join(directory, "out-%Y.log") }] }],
    ["app*.log", { sinks: [{ type: "file", path: join(directory, "#{tag}.log") }] }],
    ["*.log", { sinks: [{ type: "file", path: join(link, "out.log") }] }],
    ["**", {}],
  ]) {
    const inputs = [{ type: "tail", paths: [join(directory, glob)] }];
    const { status, stderr } = await ljd([
      "check",
      "-c",
      writeConfig({ "file.path": join(directory, "spool"), inputs, ...keys }),
    ]);
    assert.notEqual(status, 0);
    assert.match(stderr, /own output/);
  }
});

test("a new log that starts as a deleted one did is read, and a neighbour named like a rotation is not", async (t) => {
  const box = tailRelay(t, "*.log");
  write(box.at("mon.log"), "backup ok\n");
  write(box.at(), "up\n");
  const daemon = await box.start();
  await box.events(2);
  await daemon.stop();
  fs.rmSync(box.at("mon.log"));
  write(box.at("tue.log"), "backup ok\n");
  append(box.at(), "still up\n");
  write(box.at("app.log-2"), "a stranger\n");
  const again = await box.start();
  await box.events(4);
  await again.stop();
  assert.deepEqual((await box.messages()).sort(), ["backup ok", "backup ok", "still up", "up"]);
});

test("a clean stop repeats no line that overtook an open multiline record", async (t) => {
  const box = tailRelay(
    t,
    "app.log",
    { parse: "syslog" },
    { filters: [{ type: "multiline", start: "^A", timeout: "1h" }] },
  );
  write(box.at(), "<13>x: A1\n<13>y: plain\n");
  const daemon = await box.start();
  await box.expect(["plain"]);
  await daemon.stop();
  append(box.at(), "<13>y: last\n");
  await box.start();
  await box.expect(["plain", "A1", "last"]);
});
