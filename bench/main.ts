// npm run bench -- [CORPUS_DIRECTORY] [--only REGEX] [--runs N] [--scale FRACTION] [--alone]
import { spawnSync } from "node:child_process";
import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { burstTrials } from "./bursts.ts";
import type { Contender } from "./contenders/contender.ts";
import { fluentBit } from "./contenders/fluent-bit.ts";
import { logjet } from "./contenders/logjet.ts";
import { rsyslog } from "./contenders/rsyslog.ts";
import { loadCorpus } from "./corpus.ts";
import { fullSpoolTrial, hostMetricsTrial, wearTrial, wireTrial } from "./field-trials.ts";
import { homeTrial } from "./fleet-trial.ts";
import { drainTrial, fleetTrial, latencyTrial } from "./replay-trials.ts";
import { atTenTimes, backlogTrial, fatalTrial, sourcesTrial } from "./scale-trials.ts";
import { searchTrial } from "./search-trial.ts";
import { elasticsearchTrial, kafkaTrial } from "./sink-trials.ts";
import { diskTrial, type Figures, idleFilesTrial, lossTrial, relayTrial } from "./trial.ts";
import { TRICKLES, trickleTrial } from "./trickle-trials.ts";
import { vmTrial } from "./vm-trial.ts";
import { FLUENT_FORWARD } from "./works/fluent.ts";
import { GRPC_BATCHES, HTTP_BATCHES, HTTP_SINGLES } from "./works/otlp.ts";
import { ACCESS_LOG, SYSLOG_TCP, SYSLOG_UDP } from "./works/text.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    corpus: { type: "string" },
    only: { type: "string", default: "" },
    runs: { type: "string", default: "3" },
    scale: { type: "string", default: "1" },
    alone: { type: "boolean", default: false },
  },
});
const corpus = loadCorpus(values.corpus ?? positionals[0]);
const scale = Number(values.scale);

const isInstalled = ({ program }: Contender) => spawnSync("sh", ["-c", 'command -v "$1"', "-", program]).status === 0;
const rivals = values.alone ? [] : [fluentBit, rsyslog].filter(isInstalled);

interface Trial {
  name: string;
  run(contender: Contender): Promise<Figures | undefined>;
  /** It concerns logjet alone, and takes long enough that one run will do. */
  solo?: boolean;
}

const TRIALS: Trial[] = [
  ...burstTrials(corpus, scale),
  ...[HTTP_BATCHES, GRPC_BATCHES, HTTP_SINGLES, SYSLOG_TCP, ACCESS_LOG, FLUENT_FORWARD].map((work) => ({
    name: work.name,
    run: (contender) => relayTrial(contender, work, corpus, Math.ceil((work.records * scale) / 100) * 100),
  })),
  { name: SYSLOG_UDP.name, run: (contender) => lossTrial(contender, SYSLOG_UDP, corpus, SYSLOG_UDP.records * scale) },
  { name: "1,000 idle tailed files", run: (contender) => idleFilesTrial(contender, ACCESS_LOG, 1000, 20 * scale) },
  ...[HTTP_BATCHES, HTTP_SINGLES].map((work) => ({
    name: `Disk: ${work.name}`,
    run: (contender) => diskTrial(contender, work, corpus),
  })),
  ...Object.entries({ backlog: {}, segments: { "file.size": 16 } }).map(([what, keys]) => ({
    name: `Ten times the ${what}`,
    run: () => atTenTimes(2_000_000 * scale, (records) => backlogTrial(corpus, records, keys)),
    solo: true,
  })),
  ...(
    [
      ["OTLP clients", HTTP_BATCHES, 20],
      ["syslog clients", SYSLOG_TCP, 20],
      ["tailed files", ACCESS_LOG, 100],
    ] as const
  ).map(([what, work, count]) => ({
    name: `Ten times the ${what}`,
    run: () => atTenTimes(count, (sources) => sourcesTrial(work, corpus, work.records * scale, sources)),
    solo: true,
  })),
  ...[false, true].map((restarts) => ({
    name: `A fatal behind a 1 GB backlog${restarts ? ", from a start" : ""}`,
    run: () => fatalTrial(corpus, 1e9 * scale, restarts),
    solo: true,
  })),
  { name: "Search a 1 GB spool", run: () => searchTrial(corpus, 1e9 * scale), solo: true },
  { name: "Ingest into a full drop-oldest spool", run: () => fullSpoolTrial(corpus, 3_000_000 * scale), solo: true },
  ...[1, 100, 10_000].map((rate) => ({
    name: `Flash wear at ${rate} lines a second`,
    run: () => wearTrial(corpus, rate, 125 * scale),
    solo: true,
  })),
  { name: "Wire bytes at a line a second", run: () => wireTrial(corpus, 3), solo: true },
  { name: "Host metrics", run: hostMetricsTrial, solo: true },
  { name: "Kafka sink", run: () => kafkaTrial(corpus, 2_000_000 * scale), solo: true },
  { name: "Elasticsearch sink", run: () => elasticsearchTrial(corpus, 2_000_000 * scale), solo: true },
  { name: "Drain over a 100 ms round trip", run: () => drainTrial(corpus, 100_000 * scale), solo: true },
  { name: "From a request to a live replay client", run: () => latencyTrial(corpus, 5000 * scale), solo: true },
  { name: "One bridge, 200 appliances", run: () => fleetTrial(corpus, 200, 5000 * scale), solo: true },
  {
    name: "2,000 appliances, through one ljd into Kafka",
    run: () => homeTrial(corpus, 2000, Math.ceil(3600 * scale)),
    solo: true,
  },
  { name: "armv7 VM", run: () => vmTrial(corpus, 100e6 * scale, 80), solo: true },
  { name: "armv7 VM, in the least RAM", run: () => vmTrial(corpus, 10e6 * scale, 64), solo: true },
];

const median = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const shown = (value: number) => String(Number(value.toPrecision(3)));

console.log(
  `${cpus().length} cores, ${process.arch}; ${corpus.length} lines; rivals: ${rivals.map(({ name }) => name).join(", ") || "none"}`,
);
const isChosen = ({ name }: { name: string }) => new RegExp(values.only, "i").test(name);

/** Prints the median of each figure. A run has the figures of each contender that could do the work. */
function report(name: string, runs: Map<Contender, Figures>[]): void {
  console.log(`\n${name}`);
  for (const figure of Object.keys(runs[0].get(logjet))) {
    const of = (contender: Contender) => median(runs.map((run) => run.get(contender)[figure]));
    const others = rivals
      .filter((rival) => runs[0].has(rival))
      .map(
        (rival) => `; ${rival.name} ${shown(of(rival))}${of(rival) ? ` (ratio ${shown(of(logjet) / of(rival))})` : ""}`,
      );
    console.log(`  ${figure}: logjet ${shown(of(logjet))}${others.join("")}`);
  }
}

// The trickles leave the machine nearly idle, so they all run at once.
const trickles = TRICKLES.filter(isChosen);
const inTrickles = [logjet, ...rivals.filter((rival) => rival === fluentBit)];
const trickleRuns: Map<Contender, Figures>[][] = [];
for (let run = 0; run < Number(values.runs); run++) {
  const running = trickles.map((each) => trickleTrial(inTrickles, each, corpus, 40 * scale));
  // If one fails, the others must still get to end their programs.
  await Promise.allSettled(running);
  trickleRuns.push(await Promise.all(running));
}
for (const [index, { name }] of trickles.entries())
  report(
    name,
    trickleRuns.map((run) => run[index]),
  );

for (const trial of TRIALS.filter(isChosen)) {
  const runs: Map<Contender, Figures>[] = [];
  // The contenders take turns, so that a drift in the machine's speed falls on all alike.
  while (runs.length < (trial.solo ? 1 : Number(values.runs))) {
    const run = new Map<Contender, Figures>();
    for (const contender of trial.solo ? [logjet] : [logjet, ...rivals]) {
      const figures = await trial.run(contender);
      if (figures) run.set(contender, figures);
    }
    runs.push(run);
  }
  report(trial.name, runs);
}
