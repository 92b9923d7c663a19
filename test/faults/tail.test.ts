import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { property, sleep } from "../support/basics.ts";
import { tailRelay } from "../support/text-relay.ts";

const step = fc.constantFrom(
  "write",
  "write",
  "write",
  "burst",
  "half",
  "wait",
  "rename",
  "copy",
  "kill",
  "stop",
  "start",
  "start",
);

test("whatever the order of writes, rotations and kills, every line arrives whole, and only a kill repeats any", (t) =>
  property(
    8,
    fc.constantFrom("app.log", "app.log*"),
    fc.array(step, { minLength: 25, maxLength: 40 }),
    async (glob, steps) => {
      const box = tailRelay(t, glob);
      const written = [];
      let [generation, unwritten, wasKilled] = [0, "", false];
      const write = (count, heldBack = 0) => {
        const lines = Array.from({ length: count }, (_, index) => `line ${written.length + index} of a log`);
        const text = unwritten + lines.map((line) => `${line}\n`).join("");
        written.push(...lines);
        unwritten = text.slice(text.length - heldBack);
        fs.appendFileSync(box.at(), text.slice(0, text.length - heldBack));
      };
      const rotate = async (move) => {
        write(1);
        // Generations are told apart by their times, which the kernel takes from a coarse clock.
        await sleep(15);
        move(box.at(), box.at(`app.log.${++generation}`));
        fs.writeFileSync(box.at(), "");
        await sleep(15);
      };
      write(1);
      let daemon = await box.start();
      await box.expect(written);
      const end = async (signal) => {
        wasKilled ||= signal === "SIGKILL" && daemon !== undefined;
        await daemon?.stop(signal);
        daemon = undefined;
      };
      const actions = {
        write: () => write(3),
        burst: () => write(5000),
        half: () => write(2, 7),
        wait: () => sleep(120),
        rename: () => rotate(fs.renameSync),
        copy: () => rotate(fs.copyFileSync),
        kill: () => end("SIGKILL"),
        stop: () => end("SIGTERM"),
        async start() {
          daemon ??= await box.start();
        },
      };
      for (const name of [...steps, "write", "start"]) await actions[name]();
      await box.eventsWhen((found) => new Set(found.map(({ message }) => message)).size >= written.length);
      await daemon.stop();
      const messages = await box.messages();
      const wanted = new Set(written);
      assert.deepEqual(
        messages.filter((message) => !wanted.has(message)),
        [],
      );
      if (!wasKilled) assert.equal(messages.length, written.length);
    },
  ));
