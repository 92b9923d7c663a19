// The tailer on real files, with a model for the store, through seeded sequences of rotations, pauses and restarts.
// Steps that do not wait happen between two of its looks.
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { property, sleep } from "../support/basics.ts";
import { anyScheme, assertAccountedFor, assertComplete, Daemon, Log } from "../support/tail-model.ts";

const STEPS = "write write write burst rotate rotate rotate wait wait full room kill stop start start clock".split(" ");
const steps = fc.array(fc.constantFrom(...STEPS), { minLength: 1, maxLength: 30, size: "max" });

async function play(scheme, steps) {
  const log = new Log(scheme);
  const daemon = new Daemon(join(log.directory, scheme.glob));
  const actions = {
    write: () => log.write(3),
    burst: () => log.write(1500),
    rotate: () => log.rotate(),
    clock() {
      log.clockSeconds -= 86_400;
    },
    full: () => daemon.becomeFull(),
    room: () => daemon.fill(false),
    start: () => daemon.start(),
    wait: () => sleep(40),
    kill: () => daemon.stop(true),
    stop: () => daemon.stop(false),
  };
  try {
    log.write(2);
    await daemon.catchUp();
    for (const step of steps) {
      const waiting = actions[step]();
      if (waiting) await waiting;
    }
    await daemon.catchUp();
  } finally {
    await daemon.stop();
  }
  return [log, daemon];
}

test("while rotation deletes nothing, every line arrives once, and there is no gap", () =>
  property(40, anyScheme(fc.constant(100)), steps, async (scheme, steps) =>
    assertComplete(...(await play(scheme, steps))),
  ));

test("while rotation deletes old files, no line is repeated or cut, and none is missing without a gap", () =>
  property(40, anyScheme(fc.integer({ min: 2, max: 3 })), steps, async (scheme, steps) =>
    assertAccountedFor(...(await play(scheme, steps))),
  ));
