// The cost of a record at one size and at ten times that.
import { readdirSync } from "node:fs";
import { relay } from "../test/support/ljd.ts";
import { logjet } from "./contenders/logjet.ts";
import type { Line } from "./corpus.ts";
import { Destination } from "./destination.ts";
import { cpuSeconds, peakMiB } from "./process.ts";
import { allArrive, type Figures, relayTrial, withCleanUp } from "./trial.ts";
import { HTTP_BATCHES } from "./works/otlp.ts";
import type { Work } from "./works/work.ts";

export async function atTenTimes(size: number, trial: (size: number) => Promise<Figures>): Promise<Figures> {
  const [small, large] = [await trial(size), await trial(10 * size)];
  return Object.fromEntries(
    Object.keys(small).flatMap((figure) => [
      [`${figure}, at ${size}`, small[figure]],
      [`${figure}, at ${10 * size}`, large[figure]],
    ]),
  );
}

export async function sourcesTrial(work: Work, corpus: Line[], records: number, sources: number): Promise<Figures> {
  const send: Work["send"] = (site, ...rest) => work.send({ ...site, sources }, ...rest);
  const { "idle MiB": _, ...figures } = await relayTrial(logjet, { ...work, send }, corpus, records);
  return figures;
}

/** Fills the spool while the destination is down, restarts, and drains it. */
export function backlogTrial(corpus: Line[], records: number, keys: object = {}): Promise<Figures> {
  return withCleanUp(async (t) => {
    const destination = new Destination();
    t.after(() => destination.close());
    const box = relay(t, { sinks: [{ type: "otlp", url: destination.address }], ...keys });
    const filling = await box.start();
    const atFirst = cpuSeconds(filling.child.pid);
    await HTTP_BATCHES.send({ listen: box.address }, corpus, records);
    const fill = cpuSeconds(filling.child.pid) - atFirst;
    await filling.stop();
    const files = readdirSync(box.spool).length;

    const { pid } = (await box.start()).child;
    const startUp = cpuSeconds(pid);
    await destination.up();
    const peak = await peakMiB(pid, () => allArrive(destination, records));
    return {
      files,
      "CPU s per million, to fill": (fill * 1e6) / records,
      "to drain": ((cpuSeconds(pid) - startUp) * 1e6) / records,
      "start-up CPU s": startUp,
      "peak MiB": peak,
    };
  });
}
