import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/**
 * User and system time of all its threads, living or not, to the nanosecond. `/proc` has either hundredths of a second or only
 * the living threads, so this reads the process's CPU clock, for which Node has no call.
 */
export function cpuSeconds(pid: number): number {
  // This is the id that `clock_getcpuclockid` gives on Linux.
  const clock = (~pid << 3) | 2;
  const script = `import time; print(time.clock_gettime_ns(${clock}))`;
  return Number(execFileSync("python3", ["-IS", "-c", script], { encoding: "utf8" })) / 1e9;
}

/** Of the process and its children, whether they still run or have ended. */
export function familyCpuSeconds(pid: number): number {
  const listChildren = () => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8");
  const children = listChildren();
  const stat = readFileSync(`/proc/${pid}/stat`, "utf8").replace(/^.*\) /, "");
  const [endedUser, endedSystem] = stat.split(" ").slice(13, 15).map(Number);
  try {
    const running = children.split(" ").filter(Boolean).map(Number).map(familyCpuSeconds);
    return running.reduce((sum, seconds) => sum + seconds, cpuSeconds(pid) + (endedUser + endedSystem) / 100);
  } catch (error) {
    if (listChildren() === children) throw error;
    // A child has ended meanwhile, so its time is now in the parent's count.
    return familyCpuSeconds(pid);
  }
}

/** The resident figure moves with the page cache, so only this one is compared. */
export function anonymousMiB(pid: number): number {
  return Number(/RssAnon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
}

/** The highest anonymous memory seen while `work` runs. */
export async function peakMiB(pid: number, work: () => Promise<unknown>): Promise<number> {
  let peak = anonymousMiB(pid);
  const sampler = setInterval(() => {
    peak = Math.max(peak, anonymousMiB(pid));
  }, 10);
  await work().finally(() => clearInterval(sampler));
  return peak;
}

export function allocatedBytes(directory: string): number {
  return readdirSync(directory, { recursive: true, encoding: "utf8" })
    .map((name) => statSync(join(directory, name)))
    .reduce((sum, stats) => sum + (stats.isFile() ? stats.blocks * 512 : 0), 0);
}
