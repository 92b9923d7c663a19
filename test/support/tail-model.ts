// A log that rotates on the real disk, and the real tailer with a model for the store.
import assert from "node:assert/strict";
import fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { InputHealth } from "../../src/ingest/input-health.ts";
import { Tailer } from "../../src/inputs/tail/tailer.ts";
import { TEXT_OPTIONS, TextReader } from "../../src/inputs/text/reader.ts";
import { defaultsOf } from "../../src/options/schema.ts";
import { section } from "../../src/options/section.ts";
import { Checkpoints } from "../../src/store/state/checkpoints.ts";
import { addon } from "../../src/system/addon.ts";
import { nextTurn, Wakeup } from "../../src/system/waiting.ts";
import { recordingLog, scratch, sleep, until } from "./basics.ts";

// End as the daemon does, without Node's teardown. An inotify event that the addon delivers during that aborts the process.
process.on("exit", (status) => addon().exitAtOnce(status));

function zstd(bytes) {
  const out = Buffer.alloc(bytes.length + 1024);
  return out.subarray(0, addon().zstdCompress(bytes, out));
}

/** `age` is 0 for the newest rotation, and `serial` counts them all. */
const NAMES = {
  numbered: (age) => `app.log.${age + 1}`,
  busybox: (age) => `app.log.${age}`,
  inside: (age) => `app.${age + 1}.log`,
  dateext: (_, serial) => `app.log-2025${String(101 + serial).padStart(4, "0")}`,
  dated: (_, serial) => `app-2025-03-04T10-00-${String(serial).padStart(2, "0")}.log`,
  olddir: (age) => `old/app.log.${age + 1}`,
};
const COMPRESSORS = { gz: gzipSync, zst: zstd };

function* writeInPieces(path, bytes) {
  const half = bytes.length >> 1;
  yield fs.writeFileSync(path, "");
  yield fs.appendFileSync(path, bytes.subarray(0, half));
  yield fs.appendFileSync(path, bytes.subarray(half));
}

/** A log and its rotation. */
export class Log {
  directory = scratch();
  path = join(this.directory, "app.log");
  written = [];
  clockSeconds = 1_741_000_000;
  #rotated = [];
  #serial = 0;

  constructor(scheme) {
    this.scheme = scheme;
    fs.mkdirSync(join(this.directory, "old"));
    this.#create();
  }

  write(count) {
    const lines = Array.from({ length: count }, (_, index) => `line ${this.written.length + index} of a log`);
    this.written.push(...lines);
    fs.appendFileSync(this.path, lines.map((line) => `${line}\n`).join(""));
    this.#stamp(this.path);
  }

  rotate() {
    for (const _ of this.rotation());
  }

  /** Yields after each change to the disk, so that the tailer can be shown a rotation that is half done. */
  *rotation() {
    const { copies, compress, delays, kept } = this.scheme;
    for (const { path } of this.#rotated.splice(kept - 1)) yield fs.rmSync(path);
    if (compress && delays && this.#rotated[0]) yield* this.#compress(this.#rotated[0]);
    for (const [age, file] of [...this.#rotated.entries()].reverse()) {
      const path = this.#nameOf(age + 1, file.serial) + file.extension;
      yield fs.renameSync(file.path, path);
      file.path = path;
    }
    const newest = { serial: ++this.#serial, path: this.#nameOf(0, this.#serial), extension: "" };
    this.#rotated.unshift(newest);
    if (copies) {
      yield* writeInPieces(newest.path, fs.readFileSync(this.path));
      this.#stamp(newest.path);
    } else yield fs.renameSync(this.path, newest.path);
    yield this.#create();
    if (compress && !delays) yield* this.#compress(newest);
  }

  #nameOf(age, serial) {
    return join(this.directory, NAMES[this.scheme.names](age, serial));
  }

  #create() {
    fs.writeFileSync(this.path, "");
    this.#stamp(this.path);
  }

  *#compress(file) {
    const [plain, { mtime }] = [file.path, fs.statSync(file.path)];
    file.extension = `.${this.scheme.compress}`;
    file.path += file.extension;
    yield* writeInPieces(file.path, COMPRESSORS[this.scheme.compress](fs.readFileSync(plain)));
    fs.utimesSync(file.path, mtime, mtime);
    yield fs.rmSync(plain);
  }

  #stamp(path) {
    fs.utimesSync(path, ++this.clockSeconds, this.clockSeconds);
  }
}

/** The tailer, and all that outlives one run of it. */
export class Daemon {
  stored = [];
  gaps = [];
  #isFull = false;
  #unstored = [];
  /** It has given lines whose position is yet to follow. */
  #isMidSlice = false;
  #room = new Wakeup();
  #saved = [];
  #run;

  constructor(pattern) {
    this.pattern = pattern;
  }

  start() {
    if (this.#run) return;
    const [log, stop] = [recordingLog(), new AbortController()];
    const [health, checkpoints] = [new InputHealth(log), new Checkpoints(undefined, undefined, log)];
    for (const [key, value] of this.#saved) checkpoints.set(key, value);
    const outlet = {
      add: ({ message }) => {
        this.#isMidSlice = true;
        this.#enqueue(() => this.stored.push(message));
      },
      addProgress: (source, position) => {
        this.#isMidSlice = false;
        this.#enqueue(() => source.stored(position));
      },
      room: async () => {
        while (this.#isFull && !stop.signal.aborted) await this.#room.wait(stop.signal);
      },
    };
    const intake = { stages: [], clock: { wallMs: Date.now } };
    const reader = new TextReader(defaultsOf(section(TEXT_OPTIONS)), { intake }, outlet);
    const tailer = new Tailer(
      { patterns: [this.pattern], exclude: [], firstOffset: () => 0 },
      { reader, stop: stop.signal, checkpoints: () => checkpoints },
      { intake: { account: { health, gap: (gap) => this.gaps.push(gap) } } },
    );
    this.#run = { stop, health, checkpoints, ended: tailer.run() };
  }

  /** Like a real store, it finishes after the call that gave it the work. */
  #enqueue(store) {
    if (this.#unstored.push(store) === 1) queueMicrotask(() => this.fill(this.#isFull));
  }

  fill(isFull) {
    this.#isFull = isFull;
    if (isFull) return;
    for (const store of this.#unstored.splice(0)) store();
    this.#room.wake();
  }

  /** This model learns a position only after a whole slice. To stop storing halfway would repeat the slice's first lines. */
  async becomeFull() {
    while (this.#isMidSlice) await nextTurn();
    this.fill(true);
  }

  /** A kill keeps the checkpoints as they were at that moment. */
  async stop(isKill) {
    if (!this.#run) return;
    // A kill in the middle of a slice rightly repeats its first lines, and these tests allow no repeat.
    while (isKill && this.#isMidSlice) await nextTurn();
    const { stop, checkpoints, ended } = this.#run;
    const snapshot = () => JSON.parse(JSON.stringify(checkpoints.keys().map((key) => [key, checkpoints.get(key)])));
    const atKill = snapshot();
    stop.abort();
    await ended;
    [this.#saved, this.#unstored, this.#run] = [isKill ? atKill : snapshot(), [], undefined];
  }

  async catchUp() {
    this.fill(false);
    this.start();
    await sleep(5);
    await until(() => !this.#run.health.isBehind);
    assert.deepEqual(this.#run.health.problems.texts, []);
  }
}

/** Any way to rotate, which keeps as many files as the arbitrary `kept` says. */
export const anyScheme = (kept) =>
  fc.record({
    names: fc.constantFrom(...Object.keys(NAMES)),
    copies: fc.boolean(),
    compress: fc.constantFrom(undefined, "gz", "zst"),
    delays: fc.boolean(),
    kept,
    glob: fc.constantFrom("app.log", "app*"),
  });

const byNumber = (a, b) => a.split(" ")[1] - b.split(" ")[1];

export function assertComplete({ written }, { stored, gaps }) {
  assert.deepEqual(gaps, []);
  assert.equal(stored.length, written.length);
  assert.deepEqual(stored.sort(byNumber), written);
}

/** No line is repeated or cut, and none is missing without a gap. */
export function assertAccountedFor({ written }, { stored, gaps }) {
  const arrived = new Set(stored);
  assert.equal(written.filter((line) => arrived.has(line)).length, stored.length);
  assert.ok(stored.length === written.length || gaps.length > 0, `${written.length - stored.length} are missing`);
}
