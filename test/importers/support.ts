import assert from "node:assert/strict";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import http from "node:http";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { parse } from "yaml";
import { freeAddress, HOST, portOf, scratch, until } from "../support/basics.ts";
import { ljd, startDaemon } from "../support/ljd.ts";

/** The other tool's working directory. Its configuration is the file `old`. */
export function site(from, env = {}) {
  const cwd = scratch();
  const options = { cwd, env: { TZ: "UTC", STATE_DIRECTORY: join(cwd, "state"), ...env } };
  const at = (name) => join(cwd, name);
  const write = (name, text) => {
    mkdirSync(dirname(at(name)), { recursive: true });
    writeFileSync(at(name), text);
  };
  const run = (args, input?) => ljd(args, { ...options, input });
  const succeed = async (args, input?) => {
    const result = await run(args, input);
    assert.equal(result.status, 0, result.stderr);
    return result;
  };
  const linesIn = (name) => (existsSync(at(name)) ? readFileSync(at(name), "utf8").split("\n").slice(0, -1) : []);
  return {
    at,
    write,
    run,
    /** Insists that the result passes `check`. */
    async import(text, ...flags) {
      write("old", text);
      const { stdout } = await succeed(["import", "--from", from, "old", ...flags]);
      write("logjet.conf", stdout);
      await succeed(["check", "-c", "logjet.conf"]);
      return { text: stdout, keys: parse(stdout) };
    },
    /** The lines of the complaint. */
    async refusal(text) {
      write("old", text);
      const { status, stdout, stderr } = await run(["import", "--from", from, "old"]);
      assert.deepEqual({ status, stdout }, { status: 2, stdout: "" });
      return stderr.trimEnd().split("\n");
    },
    start: (t) => startDaemon(t, at("logjet.conf"), options),
    try: async (lines, ...args) => (await succeed(["try", ...args], `${lines.join("\n")}\n`)).lines,
    lines: (name, count) =>
      until(
        () => linesIn(name).length >= count && linesIn(name),
        () => `${count} lines in ${name}: ${linesIn(name).join("\n")}`,
      ),
  };
}

export const parsed = (lines) => lines.map((line) => JSON.parse(line));

function receiver() {
  const received = [];
  const first = (count) => until(() => received.length >= count && received);
  return { address: freeAddress(), received, first };
}

export async function udpReceiver(t) {
  const it = receiver();
  const socket = createSocket("udp4", (bytes) => it.received.push(bytes));
  await once(socket.bind(portOf(it.address), HOST), "listening");
  t.after(() => socket.close());
  return it;
}

/** Each connection's whole text. */
export async function tcpReceiver(t) {
  const it = receiver();
  const server = createServer(async (socket) => it.received.push((await socket.toArray().catch(() => [])).join("")));
  await once(server.listen(portOf(it.address), HOST), "listening");
  t.after(() => server.close());
  return it;
}

export async function httpReceiver(t, reply = "") {
  const it = receiver();
  const server = http.createServer(async (request, response) => {
    const body = (await request.toArray()).join("");
    it.received.push({ method: request.method, path: request.url, type: request.headers["content-type"], body });
    response.end(reply);
  });
  await once(server.listen(portOf(it.address), HOST), "listening");
  t.after(() => server.close().closeAllConnections());
  return it;
}

export async function sendTcp(address, bytes) {
  await once(connect(portOf(address), HOST).end(bytes).resume(), "close");
}

export async function sendUdp(address, text) {
  const socket = createSocket("udp4");
  await new Promise((resolve) => socket.send(text, portOf(address), HOST, resolve));
  socket.close();
}
