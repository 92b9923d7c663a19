import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { newEvent } from "../../src/event/event.ts";
import { tagMatcher } from "../../src/event/tag-pattern.ts";
import { Template } from "../../src/event/template.ts";
import { TimeFormat } from "../../src/event/time-format.ts";
import { UTC, zoneNamed } from "../../src/event/zone.ts";
import { property } from "../support/basics.ts";

test("a time survives each format, in any zone", () => {
  const formats = fc.constantFrom(
    "%F %T%z",
    "%a %e %b %Y %I:%M:%S %p %:z",
    "%s",
    "DD/MMM/YYYY:HH:mm:ss ZZ",
    "YYYY-M-D[T]H.mm.ssZ",
  );
  const zones = fc.constantFrom("UTC", "-03:30", "Europe/Oslo", "Australia/Lord_Howe");
  return property(500, fc.bigInt(200_000_000n, 5_000_000_000n), formats, zones, (seconds, source, zone) => {
    const [format, time] = [new TimeFormat(source), seconds * 1_000_000_000n];
    assert.equal(format.parse(format.format(time, zoneNamed(zone)), { zone: UTC, nowMs: 0 }), time);
  });
});

test("tag patterns agree with a regex made of them", () => {
  const REGEX_OF = { a: "\\.a", "*": "\\.[^.]*", "**": "(\\.[^.]*)*", "{a,b.b}": "\\.(a|b\\.b)", "a*": "\\.a[^.]*" };
  const parts = (...choices) => fc.array(fc.constantFrom(...choices), { minLength: 1, maxLength: 4 });
  return property(1000, parts(...Object.keys(REGEX_OF)), parts("a", "b", "ab"), (pattern, tag) => {
    const regex = new RegExp(`^${pattern.map((part) => REGEX_OF[part]).join("")}$`);
    assert.equal(tagMatcher(`other ${pattern.join(".")}`)(tag.join(".")), regex.test(`.${tag.join(".")}`));
  });
});

test("a template puts in values as they are, and never reads them as templates", () =>
  property(
    fc.stringMatching(/^[a-z %{}]*$/),
    fc.oneof(fc.string(), fc.constant("#{message} $& %Y")),
    (literal, value) => {
      const event = newEvent("m");
      event.fields.set("constructor", value);
      assert.equal(new Template(`${literal}#{constructor}${literal}`).render(event), literal + value + literal);
      assert.equal(new Template(`${literal}#{toString}`).render(event), undefined);
    },
  ));
