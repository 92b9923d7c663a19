import { rmSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { makeDisk } from "../cross/vm/disk.ts";
import { GUEST, Machine } from "../cross/vm/machine.ts";
import { freeAddress, scratch, sleep } from "../test/support/basics.ts";
import { startDaemon, writeConfig } from "../test/support/ljd.ts";
import type { Line } from "./corpus.ts";
import { Destination } from "./destination.ts";
import { allocatedBytes } from "./process.ts";
import { allArrive, type Figures } from "./trial.ts";
import { HTTP_BATCHES } from "./works/otlp.ts";
import type { Site } from "./works/work.ts";

const GUEST_SPOOL = "/var/lib/logjet";
const RECORDS_A_ROUND = 100_000;
const SETTLE_MS = 5000;
/** Each sample takes time from the guest's one processor. */
const SAMPLE_MS = 200;

const configuration = (spool: string, listen: string, url: string) =>
  stringify({
    "file.path": spool,
    inputs: [{ type: HTTP_BATCHES.input, listen }],
    // As in the other trials, where it is the default because the destination is on loopback.
    sinks: [{ name: "collector", type: "otlp", url, compression: "none" }],
  });

/** Made on the host, where it takes seconds. Returns the checksum of each round of records. */
async function makeBacklog(site: Site, corpus: Line[], bytes: number): Promise<number[]> {
  const config = writeConfig(configuration(site.spool, site.listen, site.destination), site.directory);
  const daemon = await startDaemon(undefined, config);
  const checksums = [];
  try {
    while (allocatedBytes(site.spool) < bytes) checksums.push(await HTTP_BATCHES.send(site, corpus, RECORDS_A_ROUND));
  } finally {
    await daemon.stop();
  }
  return checksums;
}

/** `play` gets a gauge of the daemon's anonymous MiB, which throws once the daemon has died, even if it was restarted. */
async function inMachine<T>(
  site: Site,
  ramMiB: number,
  copies: Record<string, string>,
  play: (anonymousMiB: () => Promise<number>) => Promise<T>,
): Promise<T> {
  const disk = join(site.directory, "disk");
  await makeDisk(disk, { config: configuration(GUEST_SPOOL, GUEST.input, GUEST.collector), copies });
  const machine = await Machine.boot({ disk, ramMiB, input: site.listen, collector: site.destination });
  try {
    const pid = Number(await machine.shell("pidof ljd"));
    const result = await play(
      async () => Number(/\d+/.exec(await machine.shell(`grep RssAnon /proc/${pid}/status`))) / 1024,
    );
    await machine.shell("grep -x 'oom_kill 0' /proc/vmstat");
    return result;
  } catch (cause) {
    throw new Error(`the trial failed, and the VM printed:\n${machine.console}`, { cause });
  } finally {
    await machine.cutPower();
  }
}

async function peakDuring(work: Promise<unknown>, gauge: () => Promise<number>): Promise<number> {
  let peak = 0;
  const done = work.then(() => true);
  while (!(await Promise.race([done, sleep(SAMPLE_MS)]))) peak = Math.max(peak, await gauge());
  return Math.max(peak, await gauge());
}

/** The release's armv7 executable, on a whole emulated machine, takes in the corpus while it drains a backlog. */
export async function vmTrial(corpus: Line[], backlogBytes: number, ramMiB: number): Promise<Figures> {
  const directory = scratch();
  const destination = new Destination();
  const site = { directory, spool: join(directory, "spool"), listen: freeAddress(), destination: destination.address };
  try {
    const idle = await inMachine(site, ramMiB, {}, (anonymousMiB) => sleep(SETTLE_MS).then(anonymousMiB));
    const checksums = await makeBacklog(site, corpus, backlogBytes);
    const relay = async () => {
      await destination.up();
      checksums.push(await HTTP_BATCHES.send(site, corpus, RECORDS_A_ROUND));
      const checksum = checksums.reduce((sum, each) => (sum + each) >>> 0);
      await allArrive(destination, checksums.length * RECORDS_A_ROUND, checksum);
    };
    const copies = { [GUEST_SPOOL]: site.spool };
    const peak = await inMachine(site, ramMiB, copies, (anonymousMiB) => peakDuring(relay(), anonymousMiB));
    return { "RAM MiB": ramMiB, "million records": destination.records / 1e6, "idle MiB": idle, "peak MiB": peak };
  } finally {
    destination.close();
    rmSync(directory, { recursive: true });
  }
}
