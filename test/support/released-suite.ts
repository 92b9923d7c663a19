// Runs the end-to-end tests against a released executable.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { isNative } from "../../cross/architectures.ts";
import { ROOT } from "./basics.ts";
import { outputOf } from "./ljd.ts";
import { stage } from "./release.ts";

const SUITE = join(ROOT, "test/end-to-end");

/** These depend on the runtime too, and each release has its own. */
const ALSO_RUN = ["../peers/tail-rotation.test.ts", "../faults/dead-link.test.ts", "../faults/spool-of-0.1.0.test.ts"];

/** The tests that reach what differs between machines, by words of their names. The rest are too slow to emulate. */
export const PORTABILITY_TESTS = {
  "bridge.test.ts": ["sends all three signals to plain and TLS destinations", "drains a stop-and-wait listener"],
  "commands.test.ts": ["segments lists in numeric order", "inspect lists records", "replay sends a spool"],
  "otlp-delivery.test.ts": ["delivers all three signals over", "waits out an outage and a kill -9"],
  "otlp-ingest.test.ts": ["takes protobuf and JSON", "gRPC takes all three signals"],
  "plugins.test.ts": ["the syslog plugin reads every dialect", "the logcat plugin", "someone else's plugin"],
  "spool.test.ts": ["lz4: a flipped byte", "zstd: a flipped byte", "none: a flipped byte", "exact in all 64 bits"],
  "tail.test.ts": ["a line past 5 GiB"],
  "text-inputs.test.ts": ["syslog reads every dialect"],
  "filters.test.ts": ["a regex that backtracks", "timestamp"],
  "sinks.test.ts": ["every network component starts"],
  "fluent.test.ts": ["forward takes an exact time"],
  "tls.test.ts": ["with mutual TLS admits only a good certificate"],
  "wire.test.ts": ["by default it takes wire records"],
};

/** Declares a test for each file: the whole suite where the architecture is native, and `whenEmulated` elsewhere. */
export function testEndToEnd(architecture, whenEmulated, { command = stage(architecture), form = "executable" } = {}) {
  const env = {
    LJD: command.join(" "),
    LJD_CC: `${architecture.triplet}-gcc`,
    // With it, the inner runner takes itself for a test file and runs nothing.
    NODE_TEST_CONTEXT: undefined,
  };
  const everything = [...readdirSync(SUITE), ...ALSO_RUN]
    .filter((file) => file.endsWith(".test.ts"))
    .map((file) => [file, []]);
  describe(`the ${architecture.name} ${form}`, { concurrency: isNative(architecture) ? 2 : 1 }, () => {
    for (const [file, names] of isNative(architecture) ? everything : Object.entries(whenEmulated)) {
      test(`passes ${names.length > 0 ? "its part of " : ""}${file}`, async () => {
        const flags = [
          "--import=tsx",
          "--test",
          "--test-reporter=tap",
          ...names.map((name) => `--test-name-pattern=${name}`),
        ];
        const report = await outputOf([process.execPath, ...flags, join(SUITE, file)], { cwd: ROOT, env });
        const passed = report.match(/^ *ok \d+ - (?!.*# SKIP).*/gm).join("\n");
        for (const name of names) assert.match(passed, new RegExp(name), `no test in ${file} is named "${name}"`);
      });
    }
  });
}
