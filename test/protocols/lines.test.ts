import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { LineSplitter } from "../../src/protocols/lines.ts";
import { cutAt, property } from "../support/basics.ts";

const cuts = fc.array(fc.nat(), { maxLength: 30 });
const textOf = (...units) => fc.string({ unit: fc.constantFrom("a", "7", " ", "é", "😀", ...units), maxLength: 20 });

function split(framing, pieces) {
  const [splitter, found] = [new LineSplitter(framing), []];
  const take = (...line) => found.push(line);
  for (const piece of pieces) splitter.push(piece, take);
  splitter.end(take);
  return found;
}

test("lines come back with their positions, cut only past the limit and between characters", () =>
  property(
    fc.array(fc.tuple(textOf(), fc.constantFrom("\n", "\r\n"))),
    fc.integer({ min: 1, max: 40 }),
    cuts,
    (lines, maxBytes, places) => {
      let written = "";
      const expected = lines.map(([line, ending]) => {
        const kept = [...line];
        while (Buffer.byteLength(kept.join("")) > maxBytes) kept.pop();
        const position = Buffer.byteLength(written);
        written += line + ending;
        return [kept.join(""), position, kept.join("") !== line];
      });
      assert.deepEqual(split({ maxBytes }, cutAt(Buffer.from(written), places)), expected);
    },
  ));

test("syslog's framings may be mixed in one stream", () => {
  const counted = textOf("\n").map((text) => [`<1>${text}.`, `${Buffer.byteLength(text) + 4} <1>${text}.`]);
  const ended = fc
    .tuple(textOf(), fc.constantFrom("\n", "\0"))
    .map(([text, ending]) => [`${text}.`, `${text}.${ending}`]);
  return property(fc.array(fc.oneof(counted, ended)), cuts, (messages, places) => {
    const pieces = cutAt(Buffer.from(messages.map(([, framed]) => framed).join("")), places);
    assert.deepEqual(
      split({ maxBytes: 100, syslog: true }, pieces).map(([text]) => text),
      messages.map(([text]) => text),
    );
  });
});

test("any bytes give the same lines however they are split", () => {
  const bytes = fc.array(fc.constantFrom(...Buffer.from("12 <\r\n\0é\ufeff")), { size: "large", maxLength: 80 });
  return property(1000, bytes, fc.boolean(), cuts, (numbers, syslog, places) => {
    const [whole, framing] = [Buffer.from(numbers), { maxBytes: 8, syslog }];
    assert.deepEqual(split(framing, cutAt(whole, places)), split(framing, [whole]));
  });
});
