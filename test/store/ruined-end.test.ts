// After a crash, nothing but the last block itself may say what it held.
import assert from "node:assert/strict";
import { test } from "node:test";
import { totalLost } from "../../src/ledger/delivery-counts.ts";
import { ReadRetries } from "../../src/store/spool/read-retries.ts";
import { noise, recordingLog, seededRandom } from "../support/basics.ts";
import { FakeFiles } from "../support/fake-files.ts";
import { blocksIn } from "../support/reference-format.ts";
import { deliver, newRecord, openStore } from "../support/store.ts";

const SEGMENT = "/spool/bar.logjet";
const ZEROS_AHEAD = Buffer.alloc(8192);

/** Stores `earlier`, and then a block of two lines, and crashes. It gives the disk with any bytes as its segment. */
async function crashed({ earlier = ["first"], last = ["a", "b"], isLedgerSaved = false, ...options } = {}) {
  const files = new FakeFiles();
  const { store } = await openStore(files, options);
  for (const line of earlier) await store.append(newRecord(line));
  await store.saver.save();
  await store.append(newRecord(last));
  store.ledger.changed();
  if (isLedgerSaved) await store.saver.save();
  const disk = files.afterPowerCut(() => 0);
  const segment = disk.readWhole(SEGMENT);
  const diskWith = (...parts) => {
    const copy = disk.afterPowerCut(() => 0);
    copy.put(SEGMENT, Buffer.concat(parts));
    return copy;
  };
  return { segment, block: blocksIn(segment).at(-1), diskWith };
}

async function outcomeOn(files) {
  const { store, position } = await openStore(files);
  const texts = deliver(store, position);
  const gaps = totalLost({ lost: store.ledger.inputs.get("_spool")?.gaps ?? {} });
  await store.close();
  return { texts, lost: totalLost(position.state.account.tally), gaps };
}

const flipped = (bytes, at, bit = at % 8) => Buffer.from(bytes).fill(bytes[at] ^ (1 << bit), at, at + 1);

for (const [name, options, padding] of [
  ["after another block", {}, Buffer.alloc(0)],
  ["before zeros", {}, ZEROS_AHEAD],
  ["alone in its segment", { earlier: [] }, Buffer.alloc(0)],
  ["aligned to a sector", { alignment: 512 }, ZEROS_AHEAD],
]) {
  test(`any flipped byte in an acknowledged last block, ${name}, is a counted loss or a gap`, async () => {
    const { segment, block, diskWith } = await crashed(options);
    const bodyStart = block.offset + 8 + segment.readUInt16LE(block.offset + 12);
    const texts = options.earlier ?? ["first"];
    for (let at = block.offset; at < block.end; at++) {
      const expected = at < bodyStart ? { texts, lost: 0, gaps: 1 } : { texts, lost: 2, gaps: 0 };
      assert.deepEqual(await outcomeOn(diskWith(flipped(segment, at), padding)), expected, `at ${at - block.offset}`);
    }
  });
}

test("if the ledger was saved after the last block, its loss is exact however it is ruined", async () => {
  const { segment, block, diskWith } = await crashed({ isLedgerSaved: true });
  for (const ruined of [flipped(segment, block.offset + 20), segment.subarray(0, block.offset)])
    assert.deepEqual(await outcomeOn(diskWith(ruined)), { texts: ["first"], lost: 2, gaps: 0 });
});

test("a gap is counted once, however often the daemon stops or crashes afterwards", async () => {
  const { segment, block, diskWith } = await crashed();
  let files = diskWith(flipped(segment, block.offset + 20));
  for (const isSaved of [false, true, true]) {
    const { store } = await openStore(files);
    if (isSaved) await store.saver.save();
    // This reserves new sequences, and then fails to store anything behind the ruined block.
    files.interfere = (kind, name) => (kind === "write" && name.endsWith(".logjet") ? "EIO" : undefined);
    await assert.rejects(store.append(newRecord("refused")));
    files = files.afterPowerCut(() => 0);
  }
  assert.deepEqual([(await outcomeOn(files)).gaps, (await outcomeOn(files)).gaps], [1, 1]);
});

test("a write that a power cut tore is neither a loss nor a gap, whichever of its sectors reached the disk", async () => {
  const random = seededRandom(1);
  const nothingLost = (texts) => ({ texts, lost: 0, gaps: 0 });
  for (let length = 200; length < 800; length += 13) {
    const earlier = [noise(length, length)];
    const { segment, block, diskWith } = await crashed({ earlier, last: [noise(1500, 1), "b"] });
    const cut = segment.subarray(0, block.offset + Math.floor(random() ** 3 * (block.end - block.offset)));
    assert.deepEqual(await outcomeOn(diskWith(cut)), nothingLost(earlier), `cut at ${cut.length}`);
    for (let sector = block.offset - (block.offset % 512); sector < block.end; sector += 512) {
      for (const end of [Math.min(sector + 512, block.end), block.end]) {
        const torn = Buffer.from(segment).fill(0, Math.max(sector, block.offset), end);
        assert.deepEqual(
          await outcomeOn(diskWith(torn, ZEROS_AHEAD)),
          nothingLost(earlier),
          `${length}: ${sector}-${end}`,
        );
      }
    }
  }
});

test("a flipped byte in the zeros after the last block costs nothing", async () => {
  const { segment, diskWith } = await crashed();
  const outcome = await outcomeOn(diskWith(segment, flipped(ZEROS_AHEAD, 3)));
  assert.deepEqual(outcome, { texts: ["first", "a", "b"], lost: 0, gaps: 0 });
});

test("a last block that the disk cannot read is not taken for a torn write", async () => {
  const { segment, diskWith } = await crashed({ alignment: 4096 });
  const files = diskWith(segment);
  const failing = (file) => (into, position) => {
    if (position + into.length > 4096) throw Object.assign(new Error("injected"), { code: "EIO" });
    file.read(into, position);
  };
  const worn = Object.fromEntries(
    ["openToWrite", "syncDirectory", "rename", "remove", "lock"].map((call) => [call, files[call].bind(files)]),
  );
  worn.openToRead = (path) => ({ ...files.openToRead(path), read: failing(files.openToRead(path)) });
  const outcome = await outcomeOn(new ReadRetries(recordingLog(), 0).over({ ...files, ...worn }));
  assert.deepEqual(outcome, { texts: ["first"], lost: 0, gaps: 1 });
});
