import { createSocket } from "node:dgram";
import { once } from "node:events";
import { appendFile } from "node:fs/promises";
import { connect } from "node:net";
import { join } from "node:path";
import { HOST, portOf, seededRandom, sleep } from "../../test/support/basics.ts";
import { oncePerCorpus } from "../corpus.ts";
import type { Work } from "./work.ts";

const LINES_A_WRITE = 100;
const UDP_RATE = 20_000;

/** Twenty lines a second. */
const dateOf = (index: number) => new Date(Date.now() - 86_400_000 + index * 50).toUTCString().split(" ");

const syslogLines = oncePerCorpus((corpus): string[] => {
  return corpus.map(({ text }, index) => {
    const [, day, month, , time] = dateOf(index);
    return `<30>${month} ${day} ${time} gw7 worker[${200 + (Math.floor(index / 50) % 9)}]: ${text}\n`;
  });
});

/** The corpus has no access log, so one of its length is made up. */
const accessLines = oncePerCorpus(({ length }): string[] => {
  const random = seededRandom(1);
  const below = (limit: number) => Math.floor(random() * limit);
  const agents = ["curl/8.5.0", "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"];
  return Array.from({ length }, (_, index) => {
    const [, day, month, year, time] = dateOf(index);
    const request = `GET /api/orders/${below(90_000)}?serial=${index} HTTP/1.1`;
    return `192.0.2.${below(255)} - - [${day}/${month}/${year}:${time} +0000] "${request}" ${below(20) ? 200 : 404} ${below(50_000)} "https://shop.example/" "${agents[below(2)]}"\n`;
  });
});

/**
 * All sources share these bytes. To make them for each of a thousand would hold up the destination, which is in this
 * process, until the relay gave up on a request and repeated it.
 */
function writesOf(lines: string[], total: number): Buffer[] {
  const count = Math.ceil(total / LINES_A_WRITE);
  const distinct = Array.from({ length: Math.min(Math.floor(lines.length / LINES_A_WRITE), count) }, (_, index) =>
    Buffer.from(lines.slice(index * LINES_A_WRITE, (index + 1) * LINES_A_WRITE).join("")),
  );
  return Array.from({ length: count }, (_, index) => distinct[index % distinct.length]);
}

export const SYSLOG_TCP: Work = {
  name: "Syslog over TCP",
  input: "syslog-tcp",
  records: 10_000_000,
  async send({ listen, sources = 1 }, corpus, total) {
    const writes = writesOf(syslogLines(corpus), total / sources);
    const sender = async () => {
      const socket = connect(portOf(listen), HOST);
      await once(socket, "connect");
      for (const bytes of writes) if (!socket.write(bytes)) await once(socket, "drain");
      await once(socket.end(), "finish");
    };
    await Promise.all(Array.from({ length: sources }, sender));
  },
};

export const SYSLOG_UDP: Work = {
  name: "Syslog over UDP, 20,000 a second",
  input: "syslog-udp",
  records: 300_000,
  async send({ listen }, corpus, total) {
    const lines = syslogLines(corpus);
    const socket = createSocket("udp4");
    socket.connect(portOf(listen), HOST);
    await once(socket, "connect");
    let startedAt = performance.now();
    for (let sent = 0; sent < total; await sleep(1)) {
      // A sender that was held up does not make up for it in one burst.
      startedAt = Math.max(startedAt, performance.now() - (sent / UDP_RATE) * 1000 - 5);
      const due = Math.min(total, ((performance.now() - startedAt) / 1000) * UDP_RATE);
      for (; sent < due; sent++) socket.send(lines[sent % lines.length]);
    }
    await sleep(100);
    socket.close();
  },
};

export const ACCESS_LOG: Work = {
  name: "Tail and parse a combined access log",
  input: "tail",
  records: 10_000_000,
  async send({ directory, sources = 1 }, corpus, total) {
    const writes = writesOf(accessLines(corpus), total / sources);
    const write = (_, index) => appendFile(join(directory, `access-${index}.log`), writes);
    await Promise.all(Array.from({ length: sources }, write));
  },
};
