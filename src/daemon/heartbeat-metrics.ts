// What a heartbeat says. A series costs about 50 bytes before compression, so there are few, and none has a description.
// The rules and the dashboard in examples/fleet depend on these names.
import { hostname } from "node:os";
import manifest from "../../package.json" with { type: "json" };
import type { Config } from "../config/config.ts";
import type { HeartbeatMaker } from "../delivery/heartbeat.ts";
import { totalLost } from "../ledger/delivery-counts.ts";
import { encodeMetrics, type Metric, type NumberPoint } from "../otlp/encode-metrics.ts";
import { fullnessOf, type Usage } from "../store/store.ts";
import { type Clock, monotonicMs, nanosecondsOf } from "../system/clock.ts";
import { countersOf, type SinkStatus, type Status } from "./status.ts";

export interface Vitals {
  status: Status;
  usage: Usage;
  /** By sink: how long its oldest pending record has waited. A bridge, which stores nothing, has none. */
  agesMs: ReadonlyMap<string, number>;
}

/** The device's uptime when this process began. It is measured once, since any change of it counts as a restart. */
let startedAtMs: number | undefined;

export function heartbeatMaker(measure: () => Promise<Vitals>, config: () => Config, clock: Clock): HeartbeatMaker {
  return async (everyMs) => {
    const vitals = await measure();
    return (timeMs) =>
      encodeMetrics({
        resource: resourceOf(config()),
        time: nanosecondsOf(timeMs),
        start: 0n,
        metrics: [
          ...daemonMetrics(config(), clock, everyMs, timeMs),
          ...intakeMetrics(vitals),
          ...sinkMetrics(vitals, timeMs),
        ].filter(({ points }) => points.length > 0),
      });
  };
}

/** Prometheus makes `job` and `instance` of the two `service` attributes, and tells devices apart by nothing else. */
function resourceOf({ admission: { resource, addsHostName } }: Config): Map<string, string> {
  const host = resource.get("host.name") ?? hostname();
  const attributes = new Map([["service.instance.id", host], ...resource, ["service.name", "logjet"]]);
  attributes.delete("service.version");
  return addsHostName ? attributes.set("host.name", host) : attributes;
}

const point = (value: number, labels: Record<string, string> = {}): NumberPoint => ({
  value,
  labels: Object.entries(labels),
});
const gauge = (name: string, unit: string, ...points: NumberPoint[]): Metric => ({
  name: `logjet.${name}`,
  kind: "gauge",
  unit,
  points,
});
const counter = (name: string, ...points: NumberPoint[]): Metric => ({
  name: `logjet.${name}`,
  kind: "counter",
  points,
});

const wholeSeconds = (milliseconds: number): number => Math.floor(milliseconds / 1000);
/** A binary fraction, which compresses. */
const share = (ratio: number): number => Math.round(ratio * 1024) / 1024 || 0;

/**
 * When a label changes, the old series lingers beside the new one. So a series that speaks through its labels has the
 * heartbeat's time as its value, and the greatest is the current one.
 */
const described = (timeMs: number, labels: Record<string, string>): NumberPoint =>
  point(Math.floor(timeMs) / 1000, labels);

function daemonMetrics({ hash, fallback, isOnTrial }: Config, clock: Clock, everyMs: number, timeMs: number): Metric[] {
  startedAtMs ??= clock.uptimeMs() - monotonicMs();
  const labels = {
    version: manifest.version,
    boot: clock.bootId.toString(16).padStart(16, "0").slice(0, 8),
    config: hash(),
    // The reason for a fallback stays on the device, since it may quote the file.
    state: fallback ? "fallback" : isOnTrial ? "awaiting-revert" : "ok",
  };
  return [
    gauge("heartbeat", "s", described(timeMs, labels)),
    gauge("interval", "s", point(everyMs / 1000)),
    gauge("uptime", "s", point(wholeSeconds(clock.uptimeMs()))),
    gauge("started", "s", point(startedAtMs / 1000)),
  ];
}

function intakeMetrics({ status: { inputs }, usage }: Vitals): Metric[] {
  const total = (key: "lost" | "gaps"): NumberPoint => point(inputs.reduce((sum, input) => sum + input[key], 0));
  return [
    gauge("spool.used", "By", point(usage.bytes)),
    gauge("spool.fill", "1", point(share(fullnessOf(usage)))),
    counter("input.lost", total("lost")),
    counter("input.gaps", total("gaps")),
  ];
}

function sinkMetrics({ status: { sinks }, agesMs }: Vitals, timeMs: number): Metric[] {
  const each = (value: (sink: SinkStatus) => number): NumberPoint[] =>
    sinks.map((sink) => point(value(sink), { sink: sink.name }));
  const states = sinks.map(({ name, state }) => described(timeMs, { sink: name, state }));
  const ages = each(({ name }) => wholeSeconds(agesMs.get(name) ?? Number.NaN)).filter(({ value }) => value >= 0);
  const quotas = sinks.flatMap(({ name, budget = {} }) =>
    Object.entries(budget).map(([period, { spent, limit }]) => point(share(spent / limit), { sink: name, period })),
  );
  return [
    gauge("sink.state", "", ...states),
    gauge("sink.pending", "", ...each(({ pending }) => pending)),
    gauge("sink.age", "s", ...ages),
    counter("sink.lost", ...each((sink) => totalLost(countersOf(sink)))),
    counter("sink.quarantined", ...each((sink) => countersOf(sink).quarantined)),
    gauge("sink.quota", "1", ...quotas),
  ];
}
