import { once } from "node:events";
import { connect, createServer } from "node:net";
import { encodeHello, writeRecord } from "../src/replay/frames.ts";
import { ByteWriter } from "../src/system/bytes.ts";
import { appliance, bridge } from "../test/support/appliance.ts";
import { freeAddress, HOST, portOf, sleep } from "../test/support/basics.ts";
import { logs } from "../test/support/otlp.ts";
import { replayClient } from "../test/support/wire.ts";
import type { Line } from "./corpus.ts";
import { Destination } from "./destination.ts";
import { peakMiB } from "./process.ts";
import { allArrive, withCleanUp } from "./trial.ts";
import { HTTP_SINGLES } from "./works/otlp.ts";

async function serve(t, handle): Promise<string> {
  const address = freeAddress();
  const server = createServer({ noDelay: true }, (socket) => handle(socket.on("error", () => {})));
  await once(server.listen(portOf(address), HOST), "listening");
  t.after(() => server.close());
  return address;
}

export function drainTrial(corpus: Line[], records: number) {
  return withCleanUp(async (t, destination) => {
    const box = appliance(t);
    await box.start();
    await HTTP_SINGLES.send({ listen: box.address }, corpus, records);
    const delayed = (from, to) =>
      from.on("data", (bytes) => setTimeout(() => to.write(bytes), 50)).on("close", () => to.destroy());
    const farAway = await serve(t, (near) => {
      const far = connect(portOf(box.replay), HOST)
        .setNoDelay()
        .on("error", () => {});
      delayed(near, far);
      delayed(far, near);
    });
    await bridge(t, farAway, destination.address, { "upstream.mode": "drain" }).start();
    const startedAt = performance.now();
    await allArrive(destination, records);
    return { "records a second": (records * 1000) / (performance.now() - startedAt) };
  });
}

export function latencyTrial(corpus: Line[], records: number) {
  return withCleanUp(async (t) => {
    const box = appliance(t);
    await box.start();
    const client = await replayClient(t, box.replay, { after: 0n });
    const delays: number[] = [];
    for (let index = 0; index < records; index++) {
      const arrived = client.next().then(() => performance.now());
      const sentAt = performance.now();
      await box.store(logs(corpus[index % corpus.length].text));
      delays.push((await arrived) - sentAt);
      await sleep(1);
    }
    return { "p99 ms": delays.sort((a, b) => a - b)[Math.floor(records * 0.99)] };
  });
}

/** Every appliance has a backlog and sends it at once, while the destination is down at first. */
export function fleetTrial(corpus: Line[], appliances: number, recordsEach: number) {
  return withCleanUp(async (t) => {
    const backlog = new ByteWriter();
    for (let seq = 1; seq <= recordsEach; seq++) {
      writeRecord(
        backlog,
        { type: "logs", seq: BigInt(seq), time: 0n, payload: logs(corpus[seq % corpus.length].text) },
        true,
      );
    }
    const hello = encodeHello({ streamId: 1n, first: 1n, last: BigInt(recordsEach) });
    const simulate = (socket) => socket.once("data", () => socket.write(backlog.written())).write(hello);
    const addresses = await Promise.all(Array.from({ length: appliances }, () => serve(t, simulate)));
    const destination = new Destination();
    t.after(() => destination.close());
    const { child } = await bridge(t, addresses, destination.address, { "upstream.mode": "drain" }).start();
    const peak = await peakMiB(child.pid, async () => {
      await sleep(5000);
      await destination.up();
      await allArrive(destination, appliances * recordsEach);
    });
    return { "peak MiB": peak };
  });
}
