import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import type { InputContext } from "../ingest/input.ts";
import { RETRY_AFTER_MS, type Refusal, type RefusalKind } from "../ingest/refusal.ts";
import type { Address } from "../system/address.ts";
import { builtin } from "../system/builtin.ts";
import { RequestServer } from "./request-server.ts";

/** Longer than a client's own, so that it is the client that closes, and no request meets a closing connection. */
const KEEP_ALIVE_MS = 300_000;

/** A client reads its refusal only once it has sent the rest of its body. Past this much, it is cut off instead. */
const MAX_DISCARDED_BYTES = 64 * 1024 * 1024;

export const HTTP_STATUS: Record<RefusalKind, number> = {
  malformed: 400,
  stalled: 408,
  "too-large": 413,
  "rate-limited": 429,
  unavailable: 503,
};

export type HttpHandler = (request: IncomingMessage, response: ServerResponse, server: RequestServer) => Promise<void>;

export function serveHttp(address: Address, context: InputContext, handle: HttpHandler): Promise<RequestServer> {
  const server = new RequestServer(context);
  const http = builtin("node:http").createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, (request, response) => {
    void handle(request, response, server);
  });
  // For a stall in the headers. One in the body is the gate's, which must come first since it can answer.
  http.timeout = context.intake.limits.stallTimeoutMs + 2500;
  // A client may close its sending side and still want the answer.
  Object.assign(http, { httpAllowHalfOpen: true });
  return server.listen(address, (socket) => http.emit("connection", socket));
}

/** The media type alone, in lower case. */
export function mediaTypeOf({ headers }: IncomingMessage): string {
  return (headers["content-type"] ?? "").split(";", 1).join().trim().toLowerCase();
}

export function statedBytesOf({ headers }: IncomingMessage): number | undefined {
  return headers["content-length"] === undefined ? undefined : Number(headers["content-length"]);
}

export function headersFor(refusal: Refusal): OutgoingHttpHeaders {
  if (refusal.isRetryable) return { "retry-after": String(RETRY_AFTER_MS / 1000) };
  return refusal.kind === "stalled" ? { connection: "close" } : {};
}

export function respond(
  response: ServerResponse,
  status: number,
  headers: OutgoingHttpHeaders,
  body: Buffer | string,
): void {
  const request = response.req;
  if (!request.complete) {
    let discarded = 0;
    request.on("data", (chunk: Buffer) => {
      discarded += chunk.length;
      if (discarded > MAX_DISCARDED_BYTES) request.destroy();
    });
  }
  response.writeHead(status, { ...headers, "content-length": Buffer.byteLength(body) }).end(body);
}
