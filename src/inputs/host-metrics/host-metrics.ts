import { existsSync } from "node:fs";
import { defineInput } from "../../ingest/input.ts";
import type { InputHealth } from "../../ingest/input-health.ts";
import { listOf, nonEmpty, optional, withDefault } from "../../options/schema.ts";
import { choice, path } from "../../options/values.ts";
import type { Metric } from "../../otlp/encode-metrics.ts";
import { nanosecondsOf } from "../../system/clock.ts";
import { bootTimeMs, STEP_MS } from "../../system/clock-history.ts";
import { Failure, messageOf } from "../../system/errors.ts";
import { unlessAborted } from "../../system/waiting.ts";
import { EVERY_OPTION, EVERY_RULE, sample, serviceOf } from "../sampling.ts";
import { type Collector, Kernel } from "./kernel.ts";
import { network, wifi } from "./network.ts";
import { disk, emmc, filesystem } from "./storage.ts";
import { cpu, load, memory, pressure, uptime } from "./system.ts";
import { temperature } from "./temperature.ts";

const COLLECTORS = {
  cpu,
  load,
  memory,
  filesystem,
  disk,
  network,
  temperature,
  uptime,
  pressure,
  emmc,
  wifi,
} satisfies Record<string, Collector>;

type Group = keyof typeof COLLECTORS;
const GROUPS = Object.keys(COLLECTORS) as Group[];

export const hostMetrics = defineInput({
  type: "host-metrics",
  about: "This device's processor, memory, storage, network and temperatures, as [OTLP metrics](host-metrics.md).",
  options: {
    ...EVERY_OPTION,
    collect: optional(nonEmpty(listOf(choice(GROUPS))), "The groups of metrics to read.", "all that the kernel has"),
    root: withDefault(
      path,
      "/",
      "The directory that holds `proc` and `sys`. In a container, where the host's `/` is mounted.",
    ),
  },
  rules: [EVERY_RULE],
  create({ every, collect, root }, { intake }) {
    const kernel = new Kernel(root);
    const { clock, account, stopping } = intake;
    if (!existsSync(kernel.pathOf("proc")) && !existsSync(kernel.pathOf("sys")))
      throw new Failure(`cannot read the host's metrics: ${root} holds neither proc nor sys`);
    let startMs = Number.NEGATIVE_INFINITY;
    const stopped = sample(intake, every, async () => {
      const metrics = await unlessAborted(readGroups(kernel, collect, account.health), stopping);
      // A counter whose start time moves looks as if it was reset, so that time follows only a step of the clock.
      const bootMs = bootTimeMs(clock.wallMs() - clock.uptimeMs());
      if (Math.abs(bootMs - startMs) >= STEP_MS) startMs = bootMs;
      const { hostName, configured } = intake.settings.resource;
      const resource = serviceOf("host-metrics", hostName);
      for (const key of configured.keys()) resource.delete(key);
      return { resource, time: nanosecondsOf(clock.wallMs()), start: nanosecondsOf(startMs), metrics };
    });
    return { stop: () => stopped };
  },
});

/** A group that fails costs only its own metrics. One that the kernel lacks is reported only if it was asked for. */
async function readGroups(kernel: Kernel, asked: Group[] | undefined, { warnings }: InputHealth): Promise<Metric[]> {
  const all: Metric[] = [];
  for (const group of new Set(asked ?? GROUPS)) {
    try {
      const metrics = (await COLLECTORS[group](kernel)).filter(({ points }) => points.length > 0);
      all.push(...metrics);
      if (asked && metrics.length === 0) warnings.set(group, `the kernel has no metrics for ${group}`);
      else warnings.clear(group);
    } catch (error) {
      warnings.set(group, `cannot read the metrics for ${group}: ${messageOf(error)}`);
    }
  }
  return all;
}
