import assert from "node:assert/strict";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { timeOf } from "../../src/event/event.ts";
import { bootName } from "../../src/event/query.ts";
import { SEVERITY_NAMES } from "../../src/event/severity.ts";
import { findBoot } from "../../src/query/boot-lookup.ts";
import { bootsIn } from "../../src/query/boots.ts";
import { linesWithContext } from "../../src/query/context.ts";
import { SlotFile } from "../../src/store/state/slot-file.ts";
import { diskFiles } from "../../src/system/files.ts";
import { spoolWriter } from "../support/archive.ts";
import { numbered, property } from "../support/basics.ts";
import { ARRIVAL, newRecord } from "../support/store.ts";

const SECOND = 1_000_000_000n;
const START = 1_741_083_330n * SECOND;

async function all(read) {
  const lines = [];
  for await (const some of read) lines.push(...some);
  return lines;
}
const messages = async (read) => (await all(read)).map(({ event }) => event.message);

const line = fc.record({
  second: fc.nat(20),
  stamp: fc.constantFrom("timeUnixNano", "timeUnixNano", "observedTimeUnixNano"),
  level: fc.oneof(
    { weight: 20, arbitrary: fc.constantFrom([{ severityNumber: 5 }, 5], [{ severityNumber: 10 }, 10], [{}, 9]) },
    fc.constantFrom([{ severityNumber: 18 }, 18], [{ severityNumber: 24 }, 24], [{ severityText: "Warning" }, 13]),
  ),
  word: fc.constantFrom("modem", "door"),
  padding: fc.constantFrom(0, 900),
});
const batch = fc.record({
  minute: fc.nat(5),
  bootId: fc.constantFrom(1n, 2n, 2n, 2n, 2n),
  lines: fc.array(line, { minLength: 1, maxLength: 6 }),
});
const blocks = fc.array(fc.array(batch, { minLength: 1, maxLength: 2 }), { minLength: 1, maxLength: 12, size: "max" });
const time = fc.nat(330).map((second) => String(START + BigInt(second) * SECOND));
const query = fc.record(
  {
    since: time,
    until: time,
    severity: fc.constantFrom(9, 10, 13, 17, 22),
    grep: fc.constant("modem"),
    boot: fc.constant(bootName(2n)),
  },
  { requiredKeys: [] },
);

/** Stores the blocks, which are in no order of time, and works out which of their lines the query asks for. */
function stored(blocks, { since = "0", until = String(2n * START), severity = 0, grep = "", boot }) {
  const spool = spoolWriter(500);
  const model = [];
  const recordOf = ({ minute, bootId, lines }) => {
    const items = lines.map(({ second, stamp, level: [stated, number], word, padding }) => {
      const [at, body] = [
        START + BigInt(60 * minute + second) * SECOND,
        `${word} ${model.length}${".".repeat(padding)}`,
      ];
      const isWanted = at >= BigInt(since) && at <= BigInt(until) && number >= severity && body.includes(grep);
      model.push({ body, at, number, isWanted: isWanted && (!boot || bootId === 2n) });
      return { body, [stamp]: String(at), ...stated };
    });
    return newRecord(items, "logs", { ...ARRIVAL, bootId });
  };
  for (const batches of blocks) spool.append(...batches.map(recordOf), newRecord("load", "metrics"));
  return { archive: spool.open(), wanted: model.filter(({ isWanted }) => isWanted) };
}

test("a search finds just the lines that meet its conditions, in both directions and from any of them", () =>
  property(150, blocks, query, fc.nat(), async (blocks, query, pick) => {
    const { archive, wanted } = stored(blocks, query);
    const bodies = wanted.map(({ body }) => body);
    assert.deepEqual(await messages(archive.lines(query)), bodies);
    assert.deepEqual(await messages(archive.lines(query, { direction: "backward" })), bodies.toReversed());
    const visited = [];
    await archive.visit(query, ({ message }) => visited.push(message));
    assert.deepEqual(visited, bodies);
    const index = pick % bodies.length;
    const from = (await all(archive.lines(query)))[index]?.place;
    assert.deepEqual(await messages(archive.lines(query, { from })), bodies.slice(index + 1));
    const before = await messages(archive.lines(query, { from, direction: "backward" }));
    assert.deepEqual(before, bodies.slice(0, index).reverse());
    archive.close();
  }));

test("the span and the volume that the headers give are those of the lines", () =>
  property(150, blocks, query, fc.integer({ min: 1, max: 5 }), async (blocks, query, buckets) => {
    const { archive, wanted } = stored(blocks, query);
    const times = wanted.map(({ at }) => at).sort();
    const span = await archive.span(query);
    assert.deepEqual(span, times[0] && { since: times[0], until: times.at(-1) });
    if (!span) return archive.close();
    const expected = Object.fromEntries(SEVERITY_NAMES.map((name) => [name, Array(buckets).fill(0)]));
    for (const { at, number } of wanted)
      expected[SEVERITY_NAMES[(number - 1) >> 2]][
        ((at - span.since) * BigInt(buckets)) / (span.until - span.since + 1n)
      ]++;
    const volume = await archive.volume({ ...query, since: `${span.since}`, until: `${span.until}` }, buckets);
    assert.deepEqual(volume.counts, expected);
    archive.close();
  }));

const stampedAt = (time, bodies) => bodies.map((body) => ({ body, timeUnixNano: String(time) }));

test("a block outside the span is passed over, and one inside a bucket is counted, without a look at its body", async () => {
  const spool = spoolWriter(1);
  spool.append(newRecord(stampedAt(START, numbered(200))));
  spool.append(newRecord(stampedAt(START + SECOND, ["later"])));
  const bytes = readFileSync(spool.pathOf(0));
  bytes[bytes.length - 10] ^= 1;
  writeFileSync(spool.pathOf(0), bytes);
  const archive = spool.open();
  assert.deepEqual(await messages(archive.lines({ since: String(START + 1n) })), ["later"]);
  assert.deepEqual((await archive.volume({ since: `${START}`, until: `${START + SECOND}` }, 2)).counts.info, [200, 1]);
  assert.deepEqual(spool.log.lines, []);
  assert.deepEqual(await messages(archive.lines({})), ["later"]);
  assert.match(spool.log.lines.join(), /checksum is wrong/);
});

test("lines from before the clock was set are found and counted at their corrected times", async () => {
  const spool = spoolWriter(1);
  spool.append(newRecord("load", "metrics"));
  spool.append(
    newRecord(stampedAt(20n * SECOND, numbered(200)), "logs", { ...ARRIVAL, uptimeMs: 20_000, wallMs: 20_000 }),
  );
  spool.append(newRecord("load", "metrics"));
  const boots = [{ id: "7", offsetMs: Number(START / 1_000_000n), earlier: [{ offsetMs: 0, untilMs: 60_000 }] }];
  await new SlotFile(diskFiles, join(spool.directory, "bar.ledger")).save({ boots });
  const [archive, at] = [spool.open(), START + 20n * SECOND];
  const query = { since: String(START), until: String(at) };
  assert.deepEqual(
    (await all(archive.lines(query))).map(({ event }) => timeOf(event)),
    Array(200).fill(at),
  );
  assert.deepEqual(await archive.span(), { since: at, until: at });
  assert.deepEqual((await archive.volume(query, 2)).counts.info, [0, 200]);
  assert.equal((await all(archive.lines({ grep: "time_corrected" }))).length, 200);
  assert.deepEqual(await all(archive.lines({ until: String(START) })), []);
});

test("a block that has lost bytes does not hide the next one", async () => {
  const spool = spoolWriter(1e6);
  const first = spool.append(newRecord(numbered(200)));
  for (const body of ["second", "third"]) spool.append(newRecord(body));
  const bytes = readFileSync(spool.pathOf(0));
  writeFileSync(spool.pathOf(0), Buffer.concat([bytes.subarray(0, first - 30), bytes.subarray(first)]));
  assert.deepEqual(await messages(spool.open().lines({})), ["second", "third"]);
  assert.deepEqual(await messages(spool.open().lines({}, { direction: "backward" })), ["third", "second"]);
});

test("a segment of many blocks, and a record of many lines, are read backwards whole", async () => {
  const spool = spoolWriter(1e9);
  const [singles, together] = [numbered(600, "single"), numbered(1300)];
  for (const body of singles) spool.append(newRecord(body));
  spool.append(newRecord(together));
  const found = await messages(spool.open().lines({}, { direction: "backward" }));
  assert.deepEqual(found, [...singles, ...together].reverse());
  const from = { spool: "bar.logjet", seq: 601n, index: 1000 };
  assert.deepEqual(
    await messages(spool.open().lines({ grep: "line .*[13579]$" }, { direction: "backward", from })),
    together
      .slice(0, 1000)
      .filter((body) => /[13579]$/.test(body))
      .reverse(),
  );
});

for (const direction of ["forward", "backward"] as const) {
  test(`a read ${direction} gives each line once although segments are merged under it`, async () => {
    const spool = spoolWriter(1);
    for (const body of numbered(6)) spool.append(newRecord(body));
    const [archive, found] = [spool.open(), []];
    for await (const lines of archive.lines({}, { direction })) {
      if (found.push(...lines.map(({ event }) => event.message)) !== 3) continue;
      const merged = join(spool.directory, "merged");
      writeFileSync(merged, Buffer.concat([1, 2, 3, 4].map((number) => readFileSync(spool.pathOf(number)))));
      renameSync(merged, spool.pathOf(1));
      for (const number of [2, 3, 4]) rmSync(spool.pathOf(number));
      archive.refresh();
    }
    assert.deepEqual(found, direction === "forward" ? numbered(6) : numbered(6).reverse());
  });
}

test("a follower gives what is new at each call, and an aborted read ends", async () => {
  const spool = spoolWriter(200);
  for (const body of numbered(5)) spool.append(newRecord(body));
  const archive = spool.open();
  const follower = archive.follow({}, "end");
  for (const bodies of [[], ["a"], ["b", "c", "d"], []]) {
    for (const body of bodies) spool.append(newRecord(body));
    archive.refresh();
    assert.deepEqual(await messages(follower()), bodies);
  }
  const [stop, found] = [new AbortController(), []];
  for await (const lines of archive.lines({}, { stop: stop.signal })) if (found.push(...lines) === 2) stop.abort();
  assert.equal(found.length, 2);
});

test("the context of matches is every line that is near one, once", () =>
  property(20, fc.uniqueArray(fc.nat(2999), { maxLength: 8 }), fc.constantFrom(1, 2, 300), async (matches, size) => {
    const spool = spoolWriter(1000);
    const bodies = numbered(3000).map((body, index) => (matches.includes(index) ? `${body} match` : body));
    for (let start = 0; start < bodies.length; start += 100) spool.append(newRecord(bodies.slice(start, start + 100)));
    const near = [...bodies.keys()].filter((index) => matches.some((match) => Math.abs(match - index) <= size));
    const shown = await all(linesWithContext(spool.open(), { grep: "match" }, size));
    assert.deepEqual(
      shown.map(({ event, isContext = false, followsBreak = false }) => [event.message, isContext, followsBreak]),
      near.map((index, at) => [bodies[index], !matches.includes(index), at > 0 && near[at - 1] !== index - 1]),
    );
  }));

test("boots count their lines, and are found, although whole segments are passed over", () =>
  property(
    50,
    fc.array(fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 }), { minLength: 1, maxLength: 3 }),
    async (boots) => {
      const spool = spoolWriter(1000);
      for (const [index, batches] of boots.entries())
        for (const lines of batches)
          spool.append(newRecord(numbered(lines), "logs", { ...ARRIVAL, bootId: BigInt(index + 1) }));
      const archive = spool.open();
      const found = await bootsIn(archive);
      assert.deepEqual(
        found.map(({ id, lines }) => [id, lines]),
        boots.map((batches, index) => [bootName(BigInt(index + 1)), batches.reduce((sum, lines) => sum + lines)]),
      );
      for (const { id, number } of found) assert.equal(await findBoot(archive, String(number)), id);
      archive.close();
    },
  ));

test("a boot is found by how far back it is, or by its id", async () => {
  const spool = spoolWriter(1);
  const ids = [0xabcd_1000_0000_0000n, 0xabcd_2000_0000_0000n, 0x0123_0000_0000_0000n];
  for (const bootId of [ids[0], ids[1], ids[1], ids[2]]) spool.append(newRecord("up", "logs", { ...ARRIVAL, bootId }));
  const archive = spool.open();
  const meanings = { 0: 2, "-1": 1, "-2": 0, "0123": 2, ABCD2: 1, "abcd1000-0000-0000-9f00-0123456789ab": 0 };
  for (const [typed, index] of Object.entries(meanings))
    assert.equal(await findBoot(archive, typed), bootName(ids[index]));
  await assert.rejects(findBoot(archive, "-3"), /no boot -3 .* 3 boots/);
  await assert.rejects(findBoot(archive, "abcd"), /more than one/);
});
