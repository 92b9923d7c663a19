import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { fromIso8601, toRfc3339 } from "../../src/event/time.ts";
import { property } from "../support/basics.ts";

test("any time survives being written and read", () =>
  property(fc.bigInt(0n, 2n ** 64n - 1n), (time) => assert.equal(fromIso8601(toRfc3339(time)), time)));

test("reads the spellings that people type, and no date that does not exist", () => {
  for (const text of [
    "2025-03-04T10:15:00Z",
    "2025-03-04 10:15",
    "2025-03-04t11:15:00+01:00",
    "2025-03-04 05:15:00,0 -0500",
  ]) {
    assert.equal(fromIso8601(text), 1_741_083_300_000_000_000n, text);
  }
  for (const text of ["2025-02-30", "04/03/2025", "2025-03-04T25:00"]) assert.equal(fromIso8601(text), undefined, text);
});
