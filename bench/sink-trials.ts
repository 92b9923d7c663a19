import { until } from "../test/support/basics.ts";
import { kafka } from "../test/support/kafka.ts";
import { relay } from "../test/support/ljd.ts";
import { httpServer } from "../test/support/servers.ts";
import type { Line } from "./corpus.ts";
import { cpuSeconds, peakMiB } from "./process.ts";
import { withCleanUp } from "./trial.ts";
import { HTTP_BATCHES } from "./works/otlp.ts";

/** From OTLP/HTTP, through the disk, to the sink. */
async function sinkTrial(t, sink: object, arrived: () => number, corpus: Line[], records: number) {
  const box = relay(t, { sinks: [sink] });
  const { pid } = (await box.start()).child;
  const cpuBefore = cpuSeconds(pid);
  const peak = await peakMiB(pid, async () => {
    await HTTP_BATCHES.send({ listen: box.address }, corpus, records);
    await until(() => arrived() >= records);
  });
  return { "CPU s per million": ((cpuSeconds(pid) - cpuBefore) * 1e6) / records, "peak MiB": peak };
}

export function kafkaTrial(corpus: Line[], records: number) {
  return withCleanUp(async (t) => {
    const broker = await kafka(t, { onlyCounts: true });
    return sinkTrial(t, { type: "kafka", brokers: broker.brokers, topic: "logs" }, broker.produced, corpus, records);
  });
}

export function elasticsearchTrial(corpus: Line[], records: number) {
  return withCleanUp(async (t) => {
    let documents = 0;
    const server = await httpServer(t, ({ body }) => {
      const count = body.split("\n").length >> 1;
      server.requests.length = 0;
      documents += count;
      const created = {
        create: { _index: "logstash-2025.03.04", _id: "x".repeat(30), result: "created", status: 201 },
      };
      return { body: { took: 1, errors: false, items: Array(count).fill(created) } };
    });
    return sinkTrial(t, { type: "elasticsearch", url: server.url }, () => documents, corpus, records);
  });
}
