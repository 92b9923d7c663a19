import assert from "node:assert/strict";
import { test } from "node:test";
import { newEvent } from "../../src/event/event.ts";
import { totalLost } from "../../src/ledger/delivery-counts.ts";
import { LogsEncoder } from "../../src/otlp/encode-logs.ts";
import { noise, seededRandom, until } from "../support/basics.ts";
import { FakeFiles } from "../support/fake-files.ts";
import { deliver, newRecord, openStore, readAll, textsOf } from "../support/store.ts";

const CAP = 256 * 1024;
const OPTIONS = { maxTotal: CAP, onFull: "drop-oldest", segmentBytes: 16 * 1024 };

/** Ten lines, named by their number and whether they are errors. */
const batch = (index, isError) =>
  newRecord(
    Array.from({ length: 10 }, (_, offset) => index * 10 + offset).map((number) => ({
      body: `${isError(number) ? "E" : "I"}${number} ${noise(300, number)}`,
      severityNumber: isError(number) ? 17 : 9,
    })),
  );
const namesOf = (texts) => texts.map((text) => text.split(" ")[0]);
const numbersOf = (names, kind) => names.filter((name) => name[0] === kind).map((name) => Number(name.slice(1)));
const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);

async function filled(batches, isError) {
  const files = new FakeFiles();
  files.interfere = () => assert.ok(files.used <= CAP);
  const opened = await openStore(files, OPTIONS);
  for (let index = 0; index < batches; index++) await opened.store.append(batch(index, isError));
  return { ...opened, files, kept: namesOf(textsOf(readAll(opened.store))) };
}

test("errors outlast the other lines of their own batch, and the loss is counted at once", async () => {
  const isError = (number) => number % 37 === 5;
  const { store, position, kept } = await filled(800, isError);
  const others = numbersOf(kept, "I");
  assert.deepEqual(numbersOf(kept, "E"), range(0, 8000).filter(isError));
  assert.deepEqual(
    others,
    range(others[0], 8000).filter((number) => !isError(number)),
  );
  assert.ok(others.length > 200, `only ${others.length} other lines were kept`);
  const { tally } = position.state.account;
  assert.deepEqual([position.pending("logs"), tally.lost], [kept.length, { evicted: 8000 - kept.length }]);
  assert.deepEqual(namesOf(deliver(store, position)), kept);
  assert.deepEqual([tally.delivered, tally.lost], [kept.length, { evicted: 8000 - kept.length }]);
});

test("once there is nothing else, the oldest errors go", async () => {
  const { kept } = await filled(300, () => true);
  const errors = numbersOf(kept, "E");
  assert.deepEqual(errors, range(errors[0], 3000));
  assert.ok(errors.length > 350 && errors[0] > 0);
});

/** Lines of several services in one request, each given as its service, its severity and its name. */
function mixed(lines) {
  const encoder = new LogsEncoder();
  for (const [service, severity, name] of lines)
    encoder.add({ ...newEvent(`${name} ${noise(300, name.length + Number(name.slice(1)))}`), service, severity });
  return { ...newRecord("x"), ...encoder.finish(), time: 1n };
}

for (const [who, rare] of [
  ["another service's errors", ["door", 17]],
  ["its own fatals", ["loop", 21]],
]) {
  test(`a service that floods the spool with errors loses its oldest, and not ${who}`, async () => {
    const { store, position } = await openStore(new FakeFiles(), OPTIONS);
    await store.append(mixed([[...rare, "R0"]]));
    for (let index = 0; index < 400; index++) {
      const flood = range(index * 10, index * 10 + 10).map((number) => ["loop", 17, `E${number}`]);
      await store.append(mixed(index % 100 === 7 ? [...flood, [...rare, `R${index}`]] : flood));
    }
    const kept = namesOf(deliver(store, position));
    const errors = numbersOf(kept, "E");
    assert.deepEqual(numbersOf(kept, "R"), [0, 7, 107, 207, 307]);
    assert.deepEqual(errors, range(errors[0], 4000));
    assert.ok(errors.length > 200);
    assert.deepEqual(position.state.account.tally.lost, { evicted: errors[0] });
  });
}

test("where every error has a service of its own, the oldest go", async () => {
  const { store } = await openStore(new FakeFiles(), OPTIONS);
  for (let index = 0; index < 300; index++)
    await store.append(mixed(range(index * 10, index * 10 + 10).map((number) => [`job${number}`, 17, `E${number}`])));
  const errors = numbersOf(namesOf(textsOf(readAll(store))), "E");
  assert.ok(errors.length > 200 && errors.filter((number) => number < 1000).length === 0);
  assert.equal(errors.at(-1), 2999);
});

test("a reader in the middle of a segment that is thinned gets each line once", async () => {
  const isError = (number) => number % 10 === 0;
  const { store } = await filled(4, isError);
  const cursor = store.read(0n);
  const read = [cursor.next(), cursor.next()].flat();
  for (let index = 4; index < 100; index++) await store.append(batch(index, isError));
  for (let records = cursor.next(); records; records = cursor.next()) read.push(...records);
  assert.deepEqual(numbersOf(namesOf(textsOf(read)), "E"), range(0, 1000).filter(isError));
});

test("a power cut at any step of making room loses no error, and the counts add up", async () => {
  const isError = (number) => number % 23 === 0;
  const random = seededRandom(Number(process.env.SEED ?? 1));
  let { files } = await filled(70, isError);
  const acknowledged = range(0, 700);
  let next = 70;
  for (let cutAfter = 0; cutAfter < 90; cutAfter++) {
    files = files.afterPowerCut(random);
    const { store } = await openStore(files, OPTIONS);
    const now = files;
    let operationsLeft = cutAfter % 45;
    now.interfere = () => {
      assert.ok(now.used <= CAP);
      return operationsLeft-- === 0 ? "cut" : undefined;
    };
    const fill = async () => {
      for (;;) {
        const index = next++;
        await store.append(batch(index, isError));
        acknowledged.push(...range(index * 10, index * 10 + 10));
      }
    };
    await Promise.race([now.cut, fill()]);
  }
  const { store, position } = await openStore(files.afterPowerCut(random), OPTIONS);
  const names = namesOf(deliver(store, position));
  const errors = new Set(numbersOf(names, "E"));
  const { tally } = position.state.account;
  assert.deepEqual(
    acknowledged.filter((number) => isError(number) && !errors.has(number)),
    [],
  );
  assert.deepEqual([tally.delivered, totalLost(tally)], [new Set(names).size, store.head.items - names.length]);
  assert.ok(tally.lost.evicted > 2000);
});

test("a lowered cap is met at once, and keeps the errors", async () => {
  const isError = (number) => number % 20 === 0;
  const files = new FakeFiles();
  const { store } = await openStore(files, { ...OPTIONS, maxTotal: 4 * CAP, segmentBytes: 100 * 1024 });
  for (let index = 0; index < 250; index++) await store.append(batch(index, isError));
  store.configure({ maxTotal: CAP });
  await until(() => files.used <= CAP);
  await store.close();
  const kept = namesOf(textsOf(readAll((await openStore(files, OPTIONS)).store)));
  assert.deepEqual(numbersOf(kept, "E"), range(0, 2500).filter(isError));
});

/**
 * With a reader that wants only what `when` holds for, as the daemon enrols one. The other reader wants everything, or
 * what is unwanted would be reclaimed before anything had to be thinned.
 */
async function openChoosy(files, when, readers = ["sink", "other"]) {
  const opened = await openStore(files, { ...OPTIONS, readers });
  opened.position.when = when;
  return opened;
}
const onlyErrors = ({ severity }) => severity >= 17;

test("of the lines that are thinned out, only those that a reader wanted count as lost", async () => {
  const { store, position } = await openChoosy(new FakeFiles(), ({ message }) => /^(E|I\d*7 )/.test(message));
  for (let index = 0; index < 200; index++) await store.append(batch(index, (number) => number % 50 === 0));
  const kept = namesOf(deliver(store, position));
  const lost = 200 - kept.filter((name) => name.endsWith("7")).length;
  const { tally, untold } = position.state.account;
  assert.ok(lost > 100);
  assert.deepEqual([tally.lost, untold[0].items, tally.skipped], [{ evicted: lost }, lost, 2000 - kept.length - lost]);
});

for (const [how, readers] of [
  ["thinning", ["sink", "other"]],
  ["reclaiming", ["sink"]],
]) {
  test(`an errors-only reader loses nothing by ${how}, whenever the power is cut and whatever it had read`, async () => {
    const random = seededRandom(Number(process.env.SEED ?? 1));
    let files = new FakeFiles();
    let next = 0;
    for (let round = 0; round < 80; round++) {
      const { store, position } = await openChoosy(files, onlyErrors, readers);
      if (round % 3 === 0) position.noteInMemory("logs", store.head.last);
      let operationsLeft = round === 0 ? 200 : round % 45;
      files.interfere = () => (operationsLeft-- === 0 ? "cut" : undefined);
      const fill = async () => {
        for (;;) await store.append(batch(next++, (number) => number % 61 === 0));
      };
      await Promise.race([files.cut, fill()]);
      files = files.afterPowerCut(random);
    }
    const { store, position } = await openChoosy(files, onlyErrors, readers);
    const read = deliver(store, position).length;
    const { tally, untold } = position.state.account;
    assert.deepEqual([totalLost(tally), untold, tally.skipped], [0, [], store.head.items - read]);
    assert.ok(tally.skipped > 1000);
  });
}

test("thinned segments are joined, but never to one that is partly damaged", async () => {
  const isError = (number) => number % 37 === 5;
  const { store, files } = await filled(150, isError);
  const segments = () => files.list("/spool").filter((name) => name.endsWith(".logjet"));
  const thinned = () => segments().filter((name) => files.stat(`/spool/${name}`).size < OPTIONS.segmentBytes);
  assert.ok(thinned().length <= 3, `${thinned()} are not joined`);

  const newestThinned = store.found.spool.segments.findLast(({ size, lastSeq }) => size < 16 * 1024 && lastSeq < 140n);
  const bytes = files.readWhole(newestThinned.path);
  bytes[bytes.length - 10] ^= 1;
  const damaged = Buffer.from(bytes);
  for (let index = 150; index < 180; index++) await store.append(batch(index, isError));
  assert.deepEqual(files.readWhole(newestThinned.path), damaged);
});
