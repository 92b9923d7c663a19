// Senders that number their lines, note which were acknowledged, and go on through any outage.
import { once } from "node:events";
import { appendFileSync, renameSync } from "node:fs";
import { Agent } from "node:http";
import { join } from "node:path";
import { encode } from "@msgpack/msgpack";
import { freeAddress, noise, scratch, sleep } from "../support/basics.ts";
import { post } from "../support/ljd.ts";
import { logs } from "../support/otlp.ts";
import { openSocket } from "../support/wire.ts";

const PADDING = noise(4000);
// One count for all senders: a line that shared its name with another could be lost unnoticed.
let linesMade = 0;

/** An input for each kind of sender, and where to send to it. */
export function inputsForSenders() {
  const [otlp, forward, file] = [freeAddress(), freeAddress(), join(scratch(), "app.log")];
  const inputs = [
    { type: "otlp-http", listen: otlp },
    { type: "fluent-forward", listen: forward },
    { type: "tail", paths: file },
  ];
  return { inputs, otlp, forward, file };
}

export class Senders {
  acknowledged = [];
  #isStopped = false;
  #running = [];

  constructor(t) {
    t.after(() => this.stop());
  }

  otlp(address, lines, pauseMs) {
    const agent = new Agent({ keepAlive: true });
    this.#keepSending(
      "otlp",
      lines,
      pauseMs,
      async (texts) => (await post(address, logs(texts), { agent })).status === 200,
    );
  }

  forward(address, lines, pauseMs) {
    let socket;
    this.#keepSending("forward", lines, pauseMs, async (texts) => {
      if (!socket?.writable) socket = await openSocket(undefined, address);
      socket.write(encode(["van", texts.map((message) => [0, { message }]), { chunk: "c" }]));
      const answered = new AbortController();
      const replies = ["data", "close"].map((event) => once(socket, event, answered).then(() => event === "data"));
      return Promise.race(replies).finally(() => answered.abort());
    });
  }

  /** A line that is in the file counts as acknowledged. The file is rotated now and then. */
  file(path, lines, pauseMs) {
    let writes = 0;
    this.#keepSending("file", lines, pauseMs, async (texts) => {
      if (++writes % 2000 === 0) renameSync(path, `${path}.${writes}`);
      appendFileSync(path, `${texts.join("\n")}\n`);
      return true;
    });
  }

  async stop() {
    this.#isStopped = true;
    await Promise.all(this.#running);
  }

  #keepSending(kind, lines, pauseMs, send) {
    const run = async () => {
      for (; !this.#isStopped; await sleep(pauseMs)) {
        const names = Array.from({ length: lines }, () => `${kind}-${linesMade++}`);
        if (await send(names.map(lineNamed)).catch(() => false)) this.acknowledged.push(...names);
        else await sleep(20);
      }
    };
    this.#running.push(run());
  }
}

function lineNamed(name) {
  const start = Number(name.split("-")[1]) % 3900;
  return `${name} ${PADDING.slice(start, start + 100)}`;
}

/** Makes a collector keep only each line's name, so that a long run fits in memory. */
export function tallyOf(collector) {
  const tally = { names: new Set(), repeats: 0, altered: [], notices: 0, isUp: true };
  collector.answer = ({ texts }) => {
    collector.requests.length = 0;
    collector.items.logs.length = 0;
    if (!tally.isUp) return 503;
    for (const text of texts) {
      const [name] = text.split(" ");
      if (name === "lost") tally.notices++;
      else if (text !== lineNamed(name)) tally.altered.push(text);
      else if (tally.names.has(name)) tally.repeats++;
      else tally.names.add(name);
    }
    return undefined;
  };
  tally.missingOf = ({ acknowledged }) => acknowledged.filter((name) => !tally.names.has(name));
  return tally;
}
