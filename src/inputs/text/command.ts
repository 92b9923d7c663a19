import { once } from "node:events";
import type { Readable } from "node:stream";
import { builtin } from "../../system/builtin.ts";
import { monotonicMs } from "../../system/clock.ts";
import { codeOf, messageOf } from "../../system/errors.ts";
import { type Log, Trouble } from "../../system/log.ts";
import { shortened } from "../../system/text.ts";
import { sleep } from "../../system/waiting.ts";

const PAUSE_MS = { first: 1000, longest: 30_000 };

/** On shutdown, a program gets this long to end before it is killed. */
const GRACE_MS = 500;

export interface Supervised {
  /** Asked for each run. No shell is involved. */
  command(): string[];
  read(output: Readable): Promise<void>;
  /** With the end of what it wrote to standard error. */
  failed?(complaint: string): void;
}

/** Runs a program until `stop`, again whenever it ends, with longer pauses while it keeps failing. */
export async function supervise(program: Supervised, log: Log, stop: AbortSignal): Promise<void> {
  const trouble = new Trouble(log);
  for (let pauseMs = PAUSE_MS.first; !stop.aborted; await sleep(pauseMs, stop)) {
    const startedAt = monotonicMs();
    const healthy = setTimeout(() => trouble.clear("its command is running again"), PAUSE_MS.longest);
    const failure = await runOnce(program, stop);
    clearTimeout(healthy);
    if (stop.aborted) return;
    if (failure)
      trouble.report(
        failure.cause,
        `${failure.cause}${failure.complaint && ` (${failure.complaint})`}; starting it again`,
      );
    if (failure) program.failed?.(failure.complaint);
    pauseMs =
      failure && monotonicMs() - startedAt < PAUSE_MS.longest
        ? Math.min(PAUSE_MS.longest, pauseMs * 1.5)
        : PAUSE_MS.first;
  }
}

async function runOnce(
  { command, read }: Supervised,
  stop: AbortSignal,
): Promise<{ cause: string; complaint: string } | undefined> {
  const [name = "", ...args] = command();
  let complaint = "";
  let end = (): void => {};
  try {
    // In a group of its own, so that its children end with it.
    const child = builtin("node:child_process").spawn(name, args, {
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    });
    await once(child, "spawn");
    const closed = once(child, "close");
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      complaint = (complaint + text).slice(-1000);
    });
    end = (): void => {
      signalGroup(child.pid as number, "SIGTERM");
      const timer = setTimeout(() => {
        signalGroup(child.pid as number, "SIGKILL");
        for (const pipe of [child.stdout, child.stderr]) pipe.destroy();
      }, GRACE_MS);
      child.on("close", () => clearTimeout(timer));
    };
    if (stop.aborted) end();
    stop.addEventListener("abort", end);
    await read(child.stdout);
    const [status, signal] = await closed;
    if (status === 0) return undefined;
    return {
      cause: `${name} ended with ${signal ?? `status ${status}`}`,
      complaint: shortened(complaint.trim().split("\n").at(-1) ?? "", 200),
    };
  } catch (error) {
    end();
    return {
      cause: `cannot run ${name}: ${codeOf(error) === "ENOENT" ? "not found" : messageOf(error)}`,
      complaint: "",
    };
  } finally {
    stop.removeEventListener("abort", end);
  }
}

function signalGroup(leader: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-leader, signal);
  } catch {
    // All of them have ended already.
  }
}
