// The rates at which devices really log. Every contender takes the same lines at the same time, from its start on.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFileSync, writeFileSync } from "node:fs";
import { Agent, createServer } from "node:http";
import { join } from "node:path";
import { freeAddress, HOST, portOf, scratch, sleep, until } from "../test/support/basics.ts";
import { launch, post } from "../test/support/ljd.ts";
import { namespace } from "../test/support/namespace.ts";
import { attributes, logs } from "../test/support/otlp.ts";
import type { Contender } from "./contenders/contender.ts";
import { logjet } from "./contenders/logjet.ts";
import type { Line } from "./corpus.ts";
import { anonymousMiB, familyCpuSeconds } from "./process.ts";
import type { Figures } from "./trial.ts";
import type { Site } from "./works/work.ts";

/** A rival does not say when it is ready, so it gets this long. */
const RIVAL_START_MS = 5000;
const RIVAL_PATIENCE_MS = 10_000;

/** Each line carries its number in this form, which is how the destination knows that it has them all. */
const markOf = (index: number): string => `line${index}mark`;
const MARKS = /line(\d+)mark/g;

type Send = (line: Line, index: number) => unknown;

interface Feed {
  /** The start of the command that runs a contender. */
  wrapper?: string[];
  send: Send;
}

export interface Trickle {
  name: string;
  input: string;
  perSecond: number;
  /** Sets up a source for these sites. Its `send` gives one line to all of them. */
  open(t, sites: Site[]): Promise<Feed>;
}

const nowInWords = (): string[] => new Date().toUTCString().split(" ");

const syslogOverUdp: Trickle["open"] = async (t, sites) => {
  const socket = createSocket("udp4");
  t.after(() => socket.close());
  return {
    send({ text }, index) {
      const [, day, month, , time] = nowInWords();
      const message = `<30>${month} ${day} ${time} gw7 worker[207]: ${text} ${markOf(index)}\n`;
      for (const { listen } of sites) socket.send(message, portOf(listen), HOST);
    },
  };
};

const accessLog: Trickle["open"] = async (_, sites) => {
  const paths = sites.map(({ directory }) => join(directory, "access.log"));
  for (const path of paths) writeFileSync(path, "");
  return {
    send(_, index) {
      const [, day, month, year, time] = nowInWords();
      const request = `GET /api/orders/${(index * 7919) % 90_000}?page=${markOf(index)} HTTP/1.1`;
      const line = `192.0.2.${(index * 31) % 255} - - [${day}/${month}/${year}:${time} +0000] "${request}" 200 ${(index * 613) % 50_000} "https://shop.example/" "curl/8.5.0"\n`;
      for (const path of paths) appendFileSync(path, line);
    },
  };
};

const otlpOverHttp: Trickle["open"] = async (t, sites) => {
  // An SDK's exporter keeps one connection, and has one request under way on it.
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  t.after(() => agent.destroy());
  // A server may close a kept connection just as it is used.
  const postOrRetry = (listen: string, body: Buffer) =>
    post(listen, body, { agent }).catch(() => post(listen, body, { agent }));
  return {
    send({ file, number, text }, index) {
      const body = logs({
        body: `${text} ${markOf(index)}`,
        timeUnixNano: `${Date.now()}000000`,
        severityNumber: 9,
        attributes: [
          ...attributes({ "log.file.name": file, "log.iostream": "stdout", site: "depot-4" }),
          { key: "log.line", value: { intValue: number } },
        ],
      });
      return Promise.all(sites.map(({ listen }) => postOrRetry(listen, body)));
    },
  };
};

/** A real journald, with a `/run` and a `/var/log` of its own. It takes root. */
const journal: Trickle["open"] = async (t) => {
  const machineId = join(scratch(), "machine-id");
  writeFileSync(machineId, `${"1".repeat(32)}\n`);
  const { enter, shell } = await namespace(
    t,
    `mount -t tmpfs none /run; mount -t tmpfs none /var/log; mount --bind ${machineId} /etc/machine-id
     mkdir -p /run/systemd/journald.conf.d
     printf '[Journal]\\nReadKMsg=no\\nAudit=\\nForwardToWall=no\\n' > /run/systemd/journald.conf.d/bench.conf`,
  );
  launch(t, [...enter, "unshare", "--net", "/lib/systemd/systemd-journald"]);
  await until(async () => (await shell("journalctl --quiet --lines=1")).stdout);
  const { child } = launch(t, [...enter, "systemd-cat", "--identifier=worker"]);
  return { wrapper: enter, send: ({ text }, index) => child.stdin.write(`${text} ${markOf(index)}\n`) };
};

export const TRICKLES: Trickle[] = [
  ...[
    { name: "syslog over UDP", input: "syslog-udp", open: syslogOverUdp },
    { name: "tail and parse", input: "tail", open: accessLog },
    { name: "OTLP/HTTP, 1 a request", input: "otlp-http", open: otlpOverHttp },
  ].flatMap((kind) => [10, 100].map((perSecond) => ({ ...kind, perSecond }))),
  { name: "the packaged configuration with the journal", input: "journal", open: journal, perSecond: 10 },
].map((trickle) => ({ ...trickle, name: `Trickle: ${trickle.name}, ${trickle.perSecond} a second` }));

/** Calls `send` at even intervals. It does not wait for one call before it makes the next. */
async function atSteadyRate(corpus: Line[], perSecond: number, count: number, send: Send): Promise<void> {
  const startedAt = performance.now();
  const sent: unknown[] = [];
  for (let index = 0; index < count; index++) {
    const earlyMs = startedAt + (index * 1000) / perSecond - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    sent.push(send(corpus[index % corpus.length], index));
  }
  await Promise.all(sent);
}

/** An OTLP/HTTP destination that notes the numbers of the lines that reach it. */
async function markCollector(t, address: string): Promise<Set<string>> {
  const arrived = new Set<string>();
  const server = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray()).toString("latin1");
    for (const [, index] of body.matchAll(MARKS)) arrived.add(index);
    response.writeHead(200, { "content-type": "application/x-protobuf", "content-length": 0 }).end();
  });
  // As long as the OpenTelemetry Collector keeps an idle connection.
  server.keepAliveTimeout = 60_000;
  await once(server.listen(portOf(address), HOST), "listening");
  t.after(() => server.close().closeAllConnections());
  return arrived;
}

/** Each contender's CPU is counted from when it is ready until its last line has arrived. */
export async function trickleTrial(
  contenders: Contender[],
  { input, perSecond, open }: Trickle,
  corpus: Line[],
  seconds: number,
): Promise<Map<Contender, Figures>> {
  const jobs: (() => unknown)[] = [];
  const t = { after: (job) => jobs.push(job) };
  const entrants = contenders.flatMap((contender) => {
    const directory = scratch();
    const [listen, destination, lineDestination] = [freeAddress(), freeAddress(), freeAddress()];
    const site = { directory, spool: join(directory, "spool"), listen, destination, lineDestination };
    const args = contender.prepare(input, site);
    return args ? [{ contender, site, args }] : [];
  });
  try {
    const { wrapper = [], send } = await open(
      t,
      entrants.map(({ site }) => site),
    );
    const started = await Promise.all(
      entrants.map(async ({ contender, site, args }) => {
        const arrived = await markCollector(t, site.destination);
        // logjet starts last, so that the lines begin as soon as it is ready.
        if (contender === logjet) await sleep(RIVAL_START_MS);
        const running = launch(t, [...wrapper, contender.program, ...args]);
        if (contender === logjet) await running.untilLogged(/ready$/);
        return { contender, arrived, pid: running.child.pid };
      }),
    );
    const cpuBefore = started.map(({ pid }) => familyCpuSeconds(pid));
    const count = Math.ceil(perSecond * seconds);
    await atSteadyRate(corpus, perSecond, count, send);
    const results = started.map(async ({ contender, arrived, pid }, index): Promise<[Contender, Figures]> => {
      const arriving = until(
        () => arrived.size === count,
        () => `${count} lines from ${contender.name}; ${arrived.size} arrived`,
        contender === logjet ? undefined : RIVAL_PATIENCE_MS,
      );
      // What a rival loses is a result, whereas logjet may lose nothing.
      await (contender === logjet ? arriving : arriving.catch(() => {}));
      const cpuMs = 1000 * (familyCpuSeconds(pid) - cpuBefore[index]);
      return [contender, { "CPU ms": cpuMs, MiB: anonymousMiB(pid), lost: count - arrived.size }];
    });
    return new Map(await Promise.all(results));
  } finally {
    for (const job of jobs.reverse()) await job();
  }
}
