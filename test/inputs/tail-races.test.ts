// Rotations that go on while the tailer is looking at the files. The rotation takes its steps just before the tailer's
// own system calls, at seeded places, so these tests reach orders of events that only a loaded machine would show.
import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { property, seededRandom, sleep, until } from "../support/basics.ts";
import { anyScheme, assertAccountedFor, assertComplete, Daemon, Log } from "../support/tail-model.ts";

let beforeSystemCall: (() => void) | undefined;

for (const name of ["statSync", "lstatSync", "fstatSync", "openSync", "readSync", "readdirSync"]) {
  const original = fs[name];
  fs[name] = (...args) => {
    beforeSystemCall?.();
    return original(...args);
  };
}
syncBuiltinESMExports();

/** Takes all the steps, `stride` at most at a time, and on average once in `spacing` system calls. */
async function interleave(steps, { seed, spacing, stride }) {
  const random = seededRandom(seed);
  let isDone = false;
  const advance = () => {
    // The steps make system calls too.
    beforeSystemCall = undefined;
    for (let left = Math.ceil(random() * stride); left > 0 && !isDone; left--) isDone = steps.next().done;
    if (!isDone) beforeSystemCall = () => random() * spacing < 1 && advance();
  };
  // A tailer that is idle makes no calls.
  for (advance(); !isDone; advance()) await sleep(10);
}

function* rotations(log, lineCounts) {
  for (const count of lineCounts) {
    yield log.write(count);
    yield* log.rotation();
  }
  log.write(3);
}

const race = fc.record({
  state: fc.constantFrom("reading", "full", "starting"),
  lineCounts: fc.array(fc.constantFrom(3, 40, 1500), { minLength: 2, maxLength: 5 }),
  seed: fc.noShrink(fc.nat()),
  spacing: fc.constantFrom(2, 8, 30),
  stride: fc.constantFrom(1, 3, 12),
});

async function play(scheme, { state, lineCounts, ...pace }) {
  const log = new Log(scheme);
  const daemon = new Daemon(join(log.directory, scheme.glob));
  try {
    log.write(2);
    await daemon.catchUp();
    if (state === "full") await daemon.becomeFull();
    if (state === "starting") {
      await daemon.stop();
      log.write(40);
      log.rotate();
    }
    const rotating = interleave(rotations(log, lineCounts), pace);
    daemon.start();
    await rotating;
    await daemon.catchUp();
  } finally {
    await daemon.stop();
  }
  return [log, daemon];
}

test("a rotation that is under way causes no gap, and every line arrives once", () =>
  property(60, anyScheme(fc.constant(100)), race, async (scheme, race) =>
    assertComplete(...(await play(scheme, race))),
  ));

test("a rotation that is under way and deletes old files loses no line without a gap", () =>
  property(20, anyScheme(fc.integer({ min: 2, max: 3 })), race, async (scheme, race) =>
    assertAccountedFor(...(await play(scheme, race))),
  ));

test("a copy and truncation before any one system call of a look repeats no line and is no gap", async (t) => {
  const rotatesAt = async (call) => {
    const log = new Log({ names: "numbered", copies: true, kept: 100 });
    const daemon = new Daemon(log.path);
    t.after(() => daemon.stop());
    log.write(2);
    await daemon.catchUp();
    log.rotate();
    log.write(40);
    await until(() => daemon.stored.length === 42);
    await daemon.catchUp();
    // A new name in the directory makes the tailer look.
    fs.writeFileSync(join(log.directory, "other"), "");
    let calls = 0;
    beforeSystemCall = () => {
      if (++calls < call) return;
      beforeSystemCall = undefined;
      log.rotate();
      log.write(40);
    };
    await until(() => calls > 0);
    await daemon.catchUp();
    beforeSystemCall = undefined;
    await daemon.catchUp();
    await daemon.stop();
    assertComplete(log, daemon);
    return calls === call;
  };
  let call = 1;
  while (await rotatesAt(call)) call++;
  assert.ok(call > 5, `only ${call} system calls were seen`);
});

test("a rotation that pauses with a hole in its numbers is no gap", async (t) => {
  const log = new Log({ names: "numbered", kept: 100 });
  const daemon = new Daemon(log.path);
  t.after(() => daemon.stop());
  log.write(2);
  await daemon.catchUp();
  await daemon.stop();
  log.rotate();
  log.write(2);
  // The first step renames `app.log.1` to `app.log.2`. logrotate runs its `prerotate` script after that.
  const rotation = log.rotation();
  rotation.next();
  daemon.start();
  await sleep(400);
  for (const _ of rotation);
  await daemon.catchUp();
  assertComplete(log, daemon);
});

for (const copies of [true, false])
  test(`it is a gap if ${copies ? "copies" : "renames"} of an empty log push out lines that were never seen`, async (t) => {
    const log = new Log({ names: "numbered", copies, kept: 2 });
    const daemon = new Daemon(log.path);
    t.after(() => daemon.stop());
    log.write(2);
    await daemon.catchUp();
    for (const count of [0, 3, 0, 0]) [log.write(count), log.rotate()];
    log.write(1);
    await until(() => daemon.stored.length === 3);
    await daemon.catchUp();
    assert.equal(daemon.gaps.length, 1);
  });
