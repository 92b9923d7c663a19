// Prometheus's text format. The names are log-forwarder's where it has one, so that its dashboards go on working.

import type { Route } from "../../delivery/route.ts";
import type { Histogram, InputActivity, SinkActivity } from "../../ledger/activity.ts";
import { countersOf, type InputStatus, type Live, type Status } from "../status.ts";
import { verdictOn } from "../verdict.ts";

type Labels = Record<string, string>;
type Sample = [labels: Labels, value: number | Histogram];
/** Adds a metric, with its help text and its samples. */
type Add = (name: string, help: string, samples: Sample[]) => void;

const FLUSH_REASONS = { size: "size", timer: "timer", retry: "wake" };
const FLUSH_RESULTS: Record<string, string> = {
  delivered: "success",
  mixed: "success",
  "needs-operator": "hibernate",
  "bad-data": "dead_letter",
};

export function metricsOf(status: Status, daemon: Live, prefix: string): string {
  let text = "";
  const add: Add = (name, help, samples) => {
    text += format(`${prefix}_${name}`, help, samples);
  };
  add("getting_out", "0 while ljd status --check would fail.", only(Number(verdictOn(status).gettingOut)));
  addInputs(add, status, daemon);
  addStore(add, status);
  addSinks(add, status);
  addRequests(add, daemon);
  const { user, system } = process.cpuUsage();
  const resident = only(process.memoryUsage.rss());
  text += format("process_cpu_seconds_total", "User and system time.", only((user + system) / 1e6));
  return text + format("process_resident_memory_bytes", "Resident memory, the mapped executable included.", resident);
}

const only = (value: number): Sample[] => [[{}, value]];

/** One sample for each key of `counts`, which becomes the value of `label`. */
function samplesBy(label: string, counts: Record<string, number>, labels: Labels): Sample[] {
  return Object.entries(counts).map(([key, count]) => [{ ...labels, [label]: key }, count]);
}

function addInputs(add: Add, { inputs }: Status, daemon: Live): void {
  const each = (name: string, help: string, value: (input: InputStatus) => number): void => {
    const samples = inputs.map((input): Sample => [{ input: input.name }, value(input)]);
    add(name, help, samples);
  };
  const live = (key: keyof InputActivity): Sample[] =>
    [...daemon.inputs].map(([input, { activity }]) => [{ input }, activity[key]]);
  const read = ({ accepted, filtered, lost }: InputStatus): number => accepted + filtered + lost;
  const losses = inputs.flatMap(({ name, lostBy }) => samplesBy("reason", lostBy, { input: name }));
  const causes = inputs.flatMap(({ name, gapsBy }) => samplesBy("cause", gapsBy, { input: name }));
  each("lines_read_total", "Items that were accepted, filtered out or lost at the input.", read);
  each("lines_accepted_total", "Items that were stored.", ({ accepted }) => accepted);
  each("lines_filtered_total", "Items that a filter dropped.", ({ filtered }) => filtered);
  each("lines_refused_total", "Items that their sender was told to keep.", ({ refused }) => refused);
  add("input_lost_total", "Items that were lost before the store.", losses);
  each("input_gaps_total", "Losses at the input whose number of items is unknown.", ({ gaps }) => gaps);
  add("input_gap_causes_total", "Losses of unknown size at the input, by cause.", causes);
  each("input_reading", "0 while the input cannot read a source.", ({ state }) => Number(state !== "not-reading"));
  add("transform_errors_total", "Events that a parser or filter could not work on.", live("unparsed"));
  add("timestamp_parse_failures_total", "Events whose time could not be read.", live("untimed"));
  add("publish_truncations_total", "Events that were cut to a limit.", live("truncated"));
  add("files_watched", "Files and FIFOs being tailed.", only(daemon.openFiles));
}

function addStore(add: Add, { store, sinks, inputs }: Status): void {
  const evicted = Math.max(0, ...sinks.map((sink) => countersOf(sink).lost.evicted ?? 0));
  const dropped = inputs.reduce((sum, { lost }) => sum + lost, evicted);
  const capacity = store.bytes + (store.freeBytes ?? Number.POSITIVE_INFINITY);
  add("pipeline_buffer_depth", "Bytes in the store.", only(store.bytes));
  add("pipeline_buffer_capacity", "Bytes that the store can hold.", only(capacity));
  add("pipeline_buffer_dropped_total", "Items lost at an input, or dropped to make room.", only(dropped));
  add("store_refusing", "1 while the store is full or failing.", only(Number(store.lastError !== null)));
}

function addSinks(add: Add, { sinks }: Status): void {
  const each = (key: "delivered" | "pending" | "skipped" | "quarantined" | "contextGaps"): Sample[] =>
    sinks.map((sink) => [{ sink: sink.name }, { ...sink, ...countersOf(sink) }[key] ?? 0]);
  const holding = sinks.map(({ name, state }): Sample => [{ sink: name }, Number(state !== "ok")]);
  const losses = sinks.flatMap((sink) => samplesBy("reason", countersOf(sink).lost, { sink: sink.name }));
  const quotas = (key: "spent" | "limit"): Sample[] =>
    sinks.flatMap(({ name, budget = {} }) =>
      Object.entries(budget).map(([period, usage]): Sample => [{ sink: name, period }, usage[key]]),
    );
  add("lines_published_total", "Items that were delivered.", each("delivered"));
  add("lines_pending", "Items that wait for the sink.", each("pending"));
  add("lines_skipped_total", "Items that the sink passed over, even if they were sent later.", each("skipped"));
  add("lines_quarantined_total", "Items that were set aside.", each("quarantined"));
  add("lines_lost_total", "Items that were stored and will not be delivered.", losses);
  add("context_gaps_total", "Times that a full spool may have dropped an error's context.", each("contextGaps"));
  add("publish_hibernating", "1 while the sink is holding its records.", holding);
  add("quota_spent_bytes", "Bytes sent in this period.", quotas("spent"));
  add("quota_limit_bytes", "Bytes allowed in a period.", quotas("limit"));
}

function addRequests(add: Add, { routes }: Live): void {
  const each = (name: string, help: string, value: (activity: SinkActivity, route: Route) => Sample[1]): void => {
    const samples = [...routes].map(([sink, route]): Sample => [{ sink }, value(route.activity, route)]);
    add(name, help, samples);
  };
  const countIn = ({ requests }: SinkActivity, holds: (why: string, result: string) => boolean): number =>
    requests.reduce(
      (sum, { why, outcome, count }) => sum + (holds(why, FLUSH_RESULTS[outcome] ?? "error") ? count : 0),
      0,
    );
  const flushes = [...routes].flatMap(([sink, { activity }]) =>
    Object.entries(FLUSH_REASONS).flatMap(([why, reason]) =>
      ["success", "hibernate", "dead_letter", "error"].map((result): Sample => {
        return [
          { sink, reason, result },
          countIn(activity, (itsWhy, itsResult) => itsWhy === why && itsResult === result),
        ];
      }),
    ),
  );
  const failures = (activity: SinkActivity): number => countIn(activity, (_, result) => result !== "success");
  const retries = (activity: SinkActivity): number => countIn(activity, (why) => why === "retry");
  add("publish_batch_flushes_total", "Requests, by why they were sent and how they ended.", flushes);
  each("publish_failures_total", "Requests that delivered nothing.", failures);
  each("publish_retries_total", "Requests that followed a failed one.", retries);
  each("publish_dead_letter_batches_total", "Batches that were set aside.", ({ setAside }) => setAside.batches);
  each("publish_consecutive_dlq_batches", "Batches set aside since a delivery.", ({ setAside }) => setAside.inARow);
  each("publish_buffer_active_bytes", "Bytes of records in requests under way.", ({ bytesUnderWay }) => bytesUnderWay);
  each("publish_sent_bytes_total", "Bytes sent, as a budget counts them.", (_, { prepared }) => prepared.traffic.sent);
  each("publish_duration_seconds", "The time that each request took.", ({ seconds }) => seconds);
  each("publish_batch_size", "Items in each request.", ({ items }) => items);
  each("publish_batch_bytes", "Bytes of records in each request.", ({ bytes }) => bytes);
}

function format(name: string, help: string, samples: Sample[]): string {
  const type = typeof samples[0]?.[1] === "object" ? "histogram" : name.endsWith("_total") ? "counter" : "gauge";
  const lines = samples.flatMap(([labels, value]) =>
    typeof value === "number"
      ? line(name, labels, value)
      : [
          ...value.bounds.map((bound, index) =>
            line(`${name}_bucket`, { ...labels, le: String(bound) }, value.counts[index] as number),
          ),
          line(`${name}_bucket`, { ...labels, le: "+Inf" }, value.count),
          line(`${name}_sum`, labels, value.sum),
          line(`${name}_count`, labels, value.count),
        ],
  );
  return lines.length > 0 ? `# HELP ${name} ${help}\n# TYPE ${name} ${type}\n${lines.join("")}` : "";
}

function line(name: string, labels: Labels, value: number): string {
  const pairs = Object.entries(labels).map(([key, text]) => `${key}=${JSON.stringify(text)}`);
  return `${name}${pairs.length > 0 ? `{${pairs}}` : ""} ${Number.isFinite(value) ? value : "+Inf"}\n`;
}
