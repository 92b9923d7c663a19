import { type Clock, systemClock } from "../system/clock.ts";
import { DaemonLog, type LogOptions } from "../system/daemon-log.ts";
import { messageOf } from "../system/errors.ts";
import { diskFiles, type Files } from "../system/files.ts";
import { type Log, Tallied } from "../system/log.ts";
import { shedStartUpMemory } from "../system/runtime-tuning.ts";
import { notifyServiceManager } from "../system/service-manager.ts";

/** What a daemon stands on. Tests bring their own. */
export interface Platform {
  files: Files;
  clock: Clock;
  log: DaemonLog;
}

export interface Running {
  /** Resolves if it has nothing left to do. */
  ended?: Promise<void>;
  stop(): Promise<void>;
}

/** The parts that have been started. They stop in the reverse order, and those of one stage together. */
export class Parts implements Running {
  ended: Promise<void> | undefined;
  readonly #stages: Running[][] = [];
  readonly #log: Log;

  /** If `start` fails halfway, what it had started is stopped. */
  static async start(log: Log, start: (parts: Parts) => Promise<void>): Promise<Running> {
    const parts = new Parts(log);
    try {
      await start(parts);
      return parts;
    } catch (error) {
      await parts.stop();
      throw error;
    }
  }

  private constructor(log: Log) {
    this.#log = log;
  }

  /** A list to put the next stage's parts in. */
  stage(...first: Running[]): Running[] {
    this.#stages.push(first);
    return first;
  }

  async stop(): Promise<void> {
    const report = (error: unknown): void => this.#log.error(`while stopping: ${messageOf(error)}`);
    for (const stage of this.#stages.splice(0).reverse())
      await Promise.all(stage.map((part) => part.stop().catch(report)));
  }
}

/** Runs until SIGTERM or SIGINT, including one that comes during start-up. */
export async function runUntilSignalled(
  logging: LogOptions,
  start: (platform: Platform) => Promise<Running>,
): Promise<void> {
  const log = new DaemonLog(logging);
  const signalled = new Promise((resolve) => process.on("SIGTERM", resolve).on("SIGINT", resolve));
  // On the first Node would open its debugger, and on the others stop without saving.
  for (const signal of ["SIGUSR1", "SIGUSR2", "SIGHUP"]) process.on(signal, () => {});
  const running = await start({ files: diskFiles, clock: systemClock(), log });
  shedStartUpMemory();
  // Signal handlers alone would not keep the process alive.
  const keepAlive = setInterval(() => {}, 2 ** 31 - 1);
  log.ready();
  notifyServiceManager("READY=1");
  await Promise.race([signalled, running.ended ?? signalled]);
  notifyServiceManager("STOPPING=1");
  await running.stop();
  clearInterval(keepAlive);
  Tallied.flushAll();
  log.info("stopped");
}
