import assert from "node:assert/strict";
import { test } from "node:test";
import { compileRegex } from "../../src/system/regex-dialect.ts";

test("the spellings of RE2 and Ruby mean what they do there, or are refused", () => {
  for (const [source, matching, other] of [
    ["(?m)\\Aa\\z", "a", "b\na"],
    ["a\\Z", "a\n", "a\nb"],
    ["^[[:alpha:][:punct:]_]+$", "a[]_", "a1"],
    ["(?i)^(?P<x>\\p{Ll})\\k<x>$", "éÉ", "p{Ll}"],
    ["\\\\A\\\\h", "\\A\\h", "h"],
  ]) {
    assert.deepEqual(
      [matching, other].map((text) => compileRegex(source).test(text)),
      [true, false],
      source,
    );
  }
  for (const source of ["\\h+", "\\Qa\\E", "\\pL", "\\x{41}", "[[:^alpha:]]", "[[:nope:]]"])
    assert.throws(() => compileRegex(source), /has no meaning/, source);
});
