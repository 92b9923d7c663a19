// `ljd check --connect`: tries every destination at once, and prints what each sink found.
import { setMaxListeners } from "node:events";
import { type Config, everySink } from "../config/config.ts";
import { checkSink } from "../delivery/check.ts";
import { closeSink } from "../delivery/prepared-sink.ts";
import type { RouteConfig } from "../delivery/route-config.ts";
import { describeSetback, type Findings, type Setback } from "../delivery/sink.ts";
import { Traffic } from "../net/traffic.ts";
import { Failure, messageOf } from "../system/errors.ts";
import { logAbout, stderrLog } from "../system/log.ts";
import { counted } from "../system/text.ts";
import { unlessAborted } from "../system/waiting.ts";
import { print } from "./output.ts";

/** The check ends then, whatever a sink's own `timeout-ms` is. */
const LIMIT_SECONDS = 30;

class Report implements Findings {
  readonly lines: string[] = [];
  hasFailed = false;

  verified(what: string): void {
    this.lines.push(`  verified: ${what}`);
  }

  unverified(what: string): void {
    this.lines.push(`  not verified: ${what}`);
  }

  failed(setback: Setback): void {
    this.hasFailed = true;
    this.lines.push(`  FAILED: ${describeSetback(setback)}`);
  }
}

/** Throws `Failure` if any sink fails. */
export async function checkDestinations(config: Config): Promise<void> {
  const configs = everySink(config);
  const checks = configs.map((config) => ({ config, checking: reportOn(config) }));
  let failures = 0;
  for (const { config, checking } of checks) {
    const { lines, hasFailed } = await checking;
    await print([`sink "${config.name}" (${config.type})`, ...lines]);
    failures += Number(hasFailed);
  }
  if (failures > 0) throw new Failure(`the check failed for ${failures} of ${counted(configs.length, "sink")}`);
}

async function reportOn(config: RouteConfig): Promise<Report> {
  const { name, create } = config;
  const report = new Report();
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(new Error(`no answer within ${LIMIT_SECONDS} s`)), LIMIT_SECONDS * 1000);
  // Each member of a group listens for it.
  setMaxListeners(0, limit.signal);
  const [log, traffic] = [logAbout(`sink "${name}"`, stderrLog), new Traffic(config.onlyVia)];
  try {
    const sink = await unlessAborted(Promise.resolve(create({ log, traffic, streamId: 0n })), limit.signal);
    await checkSink(sink, report, limit.signal);
    await closeSink({ config, sink, traffic, log });
  } catch (error) {
    report.failed({ reason: messageOf(error) });
  }
  clearTimeout(timer);
  return report;
}
