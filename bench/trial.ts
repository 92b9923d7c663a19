import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { freeAddress, scratch, sleep, until } from "../test/support/basics.ts";
import { launch } from "../test/support/ljd.ts";
import type { Contender } from "./contenders/contender.ts";
import { type Line, serialIn } from "./corpus.ts";
import { Destination } from "./destination.ts";
import { allocatedBytes, anonymousMiB, cpuSeconds, peakMiB } from "./process.ts";
import type { Site, Work } from "./works/work.ts";

const SETTLE_MS = 2000;
const DEADLINE_MS = 600_000;

export type Figures = Record<string, number>;

interface Stage {
  site: Site;
  destination: Destination;
  /** `cpuAtReady` is read when the program says that it is ready, or once it has settled if it says nothing. */
  start(): Promise<{ pid: number; cpuAtReady: number; stop(): Promise<unknown> }>;
}

async function staged(
  contender: Contender,
  work: Work,
  play: (stage: Stage) => Promise<Figures>,
): Promise<Figures | undefined> {
  const directory = scratch();
  const destination = new Destination();
  const site = {
    directory,
    spool: join(directory, "spool"),
    listen: freeAddress(),
    destination: destination.address,
    lineDestination: destination.lineAddress,
  };
  const args = contender.prepare(work.input, site);
  if (!args) return undefined;
  let running;
  const start = async () => {
    running = launch(undefined, [contender.program, ...args]);
    const { pid } = running.child;
    const cpuWhenLogged = contender.ready && (await running.untilLogged(contender.ready).then(() => cpuSeconds(pid)));
    await sleep(SETTLE_MS);
    if (running.child.exitCode !== null) throw new Error("it did not start");
    return { pid, cpuAtReady: cpuWhenLogged ?? cpuSeconds(pid), stop: running.stop };
  };
  try {
    return await play({ site, destination, start });
  } catch (cause) {
    throw new Error(`${contender.name} failed the trial, and said:\n${running?.stderr}`, { cause });
  } finally {
    await running?.stop("SIGKILL");
    destination.close();
    rmSync(directory, { recursive: true });
  }
}

export async function allArrive(destination: Destination, records: number, checksum?: number): Promise<void> {
  await until(
    () => destination.records >= records,
    () => `${records} records; ${destination.records} arrived`,
    DEADLINE_MS,
  );
  if (destination.records > records) throw new Error(`${destination.records} records arrived of ${records}`);
  if (checksum !== undefined && checksum !== destination.checksum)
    throw new Error("other records arrived than were sent");
}

/** From input, through the disk, to the destination. */
export function relayTrial(contender: Contender, work: Work, corpus: Line[], records: number) {
  return staged(contender, work, async ({ site, destination, start }) => {
    await destination.up();
    const { pid } = await start();
    const idle = anonymousMiB(pid);
    const cpuBefore = cpuSeconds(pid);
    const peak = await peakMiB(pid, async () =>
      allArrive(destination, records, await work.send(site, corpus, records)),
    );
    // Deleting what was delivered is part of the work.
    await sleep(SETTLE_MS);
    return { "CPU s per million": ((cpuSeconds(pid) - cpuBefore) * 1e6) / records, "idle MiB": idle, "peak MiB": peak };
  });
}

/** A fresh process relays each of `lines` once, so its warm-up counts. They come from `withSerials`. */
export function burstTrial(contender: Contender, work: Work, lines: Line[]) {
  return staged(contender, work, async ({ site, destination, start }) => {
    const arrivals = new Uint8Array(lines.length);
    destination.onBody = (body) => arrivals[serialIn(body.toString("latin1"))]++;
    await destination.up();
    const { pid, cpuAtReady } = await start();
    const peak = await peakMiB(pid, async () =>
      allArrive(destination, lines.length, await work.send(site, lines, lines.length)),
    );
    const wrong = arrivals.findIndex((times) => times !== 1);
    if (wrong >= 0) throw new Error(`record ${wrong} arrived ${arrivals[wrong]} times`);
    await sleep(SETTLE_MS);
    return { "CPU ms": (cpuSeconds(pid) - cpuAtReady) * 1000, "peak MiB": peak };
  });
}

/** For a transport that cannot make its sender wait. */
export function lossTrial(contender: Contender, work: Work, corpus: Line[], records: number) {
  return staged(contender, work, async ({ site, destination, start }) => {
    await destination.up();
    const { pid } = await start();
    const cpuBefore = cpuSeconds(pid);
    const peak = await peakMiB(pid, () => work.send(site, corpus, records));
    await sleep(2 * SETTLE_MS);
    return {
      lost: records - destination.records,
      "CPU s per million": ((cpuSeconds(pid) - cpuBefore) * 1e6) / records,
      "peak MiB": peak,
    };
  });
}

export function idleFilesTrial(contender: Contender, work: Work, files: number, seconds: number) {
  return staged(contender, work, async ({ site, destination, start }) => {
    for (let index = 0; index < files; index++) writeFileSync(join(site.directory, `${index}.log`), `file ${index}\n`);
    await destination.up();
    const { pid } = await start();
    await allArrive(destination, files);
    await sleep(SETTLE_MS);
    const cpuBefore = cpuSeconds(pid);
    await sleep(seconds * 1000);
    return { "% of a core": ((cpuSeconds(pid) - cpuBefore) * 100) / seconds, MiB: anonymousMiB(pid) };
  });
}

/** One pass only, since repeated lines compress better than real ones. */
export function diskTrial(contender: Contender, work: Work, corpus: Line[]) {
  return staged(contender, work, async ({ site, start }) => {
    await start();
    await work.send(site, corpus, corpus.length);
    await sleep(3 * SETTLE_MS);
    const textBytes = corpus.reduce((sum, { text }) => sum + Buffer.byteLength(text), 0);
    return { "disk bytes for a byte of text": allocatedBytes(site.spool) / textBytes };
  });
}

/** The test helpers want a test to clean up after. */
export async function withCleanUp(play: (t, destination: Destination) => Promise<Figures>): Promise<Figures> {
  const destination = new Destination();
  const jobs = [() => destination.close()];
  await destination.up();
  return play({ after: (job) => jobs.push(job) }, destination).finally(() => Promise.all(jobs.map((job) => job())));
}
