// Destinations for the tests: Node's HTTP server, and the gRPC project's own server.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { gunzipSync } from "node:zlib";
import grpc from "@grpc/grpc-js";
import { freeAddress, HOST, portOf, until } from "./basics.ts";
import { itemsIn } from "./otlp.ts";

export const GRPC_PATHS = {
  logs: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
  metrics: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
  traces: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
};

const same = (bytes) => bytes;
const textOf = (item) => item.body?.stringValue ?? item.name;

class Collector {
  address = freeAddress();
  /** Every request, answered or not. */
  requests = [];
  items = { logs: [], metrics: [], traces: [] };
  /** Gives undefined to accept the request. A test replaces it. */
  answer = () => undefined;

  texts(signal = "logs") {
    return this.items[signal].map(textOf);
  }

  /** Waits for as many as are expected, and insists on exactly those, in order. */
  async expect(texts, signal = "logs") {
    await until(
      () => this.items[signal].length >= texts.length,
      () => `${texts.length} ${signal}; have ${this.items[signal].length}`,
    );
    assert.deepEqual(this.texts(signal), texts);
  }

  /** The same after a loss, whose notice may come at any point. */
  async expectSurvivors(texts) {
    await until(() => this.survivors().length >= texts.length);
    assert.deepEqual(this.survivors(), texts);
  }

  survivors() {
    return this.texts().filter((text) => !text.startsWith("lost "));
  }

  /** Repeats are allowed, as after a crash. */
  async expectAtLeastOnce(texts, signal = "logs") {
    const missing = () => {
      const have = new Set(this.texts(signal));
      return texts.filter((text) => !have.has(text));
    };
    await until(
      () => missing().length === 0,
      () => `${missing().length} missing, the first ${missing()[0]?.slice(0, 40)}`,
    );
  }

  async take(request, isSuccess) {
    const items = itemsIn(request.signal, request.body);
    const seen = { ...request, items, texts: items.map(textOf), at: performance.now() };
    this.requests.push(seen);
    const answer = await this.answer(seen);
    if (answer === undefined || isSuccess(answer)) for (const item of items) this.items[request.signal].push(item);
    return answer;
  }
}

/** An answer is a status, or `{status, headers, body}`. */
export async function httpCollector(t, { tls, down = false, answer } = {}) {
  const collector = new Collector();
  if (answer) collector.answer = answer;
  const serve = async (request, response) => {
    const sent = await request.toArray().then(Buffer.concat, () => undefined);
    if (!sent) return;
    const body = request.headers["content-encoding"] === "gzip" ? gunzipSync(sent) : sent;
    const signal = /(metrics|traces)(\?|$)/.exec(request.url)?.[1] ?? "logs";
    const details = { signal, body, path: request.url, headers: request.headers, socket: request.socket };
    const given = (await collector.take(details, (each) => (each.status ?? each) < 300)) ?? 200;
    response.writeHead(given.status ?? given, given.headers).end(given.body);
  };
  const server = tls ? https.createServer(serverOptions(tls), serve) : http.createServer(serve);
  collector.url = `${tls ? "https" : "http"}://${collector.address}`;
  collector.up = () => once(server.listen(portOf(collector.address), HOST), "listening");
  collector.down = () => server.close().closeAllConnections();
  t.after(collector.down);
  if (!down) await collector.up();
  return collector;
}

function serverOptions({ cert, key, clientCa }) {
  const clients = clientCa && { ca: readFileSync(clientCa), requestCert: true };
  return { cert: readFileSync(cert), key: readFileSync(key), ...clients };
}

/** An answer is `{code, details, metadata}`, or `{response}`. */
export async function grpcCollector(t, { tls, answer, options } = {}) {
  const collector = new Collector();
  if (answer) collector.answer = answer;
  const server = new grpc.Server(options);
  for (const [signal, path] of Object.entries(GRPC_PATHS)) {
    const handler = async (call, done) => {
      const given = await collector.take(
        { signal, body: call.request, headers: call.metadata.getMap() },
        ({ code }) => !code,
      );
      done(given?.code ? given : null, given?.response ?? Buffer.alloc(0));
    };
    server.register(path, handler, same, same, "unary");
  }
  const pem = tls && serverOptions(tls);
  const credentials = pem
    ? grpc.ServerCredentials.createSsl(
        pem.ca ?? null,
        [{ cert_chain: pem.cert, private_key: pem.key }],
        Boolean(pem.ca),
      )
    : grpc.ServerCredentials.createInsecure();
  await new Promise((resolve, reject) =>
    server.bindAsync(collector.address, credentials, (error) => (error ? reject(error) : resolve())),
  );
  collector.url = `${tls ? "grpcs" : "grpc"}://${collector.address}`;
  t.after(() => server.forceShutdown());
  return collector;
}

/** A gRPC client whose `call` gives the error, or undefined for success. */
export function grpcClient(t, address, { credentials = grpc.credentials.createInsecure(), ...options } = {}) {
  const client = new grpc.Client(address, credentials, { "grpc.enable_http_proxy": 0, ...options });
  t.after(() => client.close());
  return (body, path = GRPC_PATHS.logs) =>
    new Promise((resolve) => client.makeUnaryRequest(path, same, same, body, (error) => resolve(error ?? undefined)));
}
