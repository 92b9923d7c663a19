import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { defineInput } from "../ingest/input.ts";
import type { Intake } from "../ingest/intake.ts";
import { withDefault } from "../options/schema.ts";
import { address } from "../options/values.ts";
import { requestFromJson } from "../otlp/json.ts";
import { encodeStatus, STATUS_CODES, type Status } from "../otlp/replies.ts";
import { HTTP_PATH, SIGNALS } from "../otlp/signal.ts";
import { GRPC_STATUS } from "../protocols/grpc.ts";
import { HTTP_STATUS, headersFor, mediaTypeOf, respond, serveHttp, statedBytesOf } from "../protocols/http-server.ts";
import type { RequestServer } from "../protocols/request-server.ts";
import { isFromAnotherHost } from "../system/address.ts";

const PROTOBUF = "application/x-protobuf";
const JSON_TYPE = "application/json";

export const otlpHttp = defineInput({
  type: "otlp-http",
  about: "OTLP over HTTP, as protobuf or JSON, plain or gzipped.",
  options: {
    listen: withDefault(address, "127.0.0.1:4318", "Where to listen."),
  },
  create: ({ listen }, context) =>
    serveHttp(listen, context, (request, response, server) => handle(request, response, server, context.intake)),
});

async function handle(
  request: IncomingMessage,
  response: ServerResponse,
  server: RequestServer,
  intake: Intake,
): Promise<void> {
  const mediaType = mediaTypeOf(request);
  const isJson = mediaType === JSON_TYPE;
  const contentType = { "content-type": isJson ? JSON_TYPE : PROTOBUF };
  const refuse = (httpStatus: number, status: Status, headers?: OutgoingHttpHeaders): void => {
    const body = isJson ? JSON.stringify({ ...status, code: STATUS_CODES.indexOf(status.code) }) : encodeStatus(status);
    respond(response, httpStatus, { ...contentType, ...headers }, body);
  };

  const [path] = (request.url ?? "").split("?", 1);
  const signal = SIGNALS.find((each) => HTTP_PATH[each] === path);
  const encoding = request.headers["content-encoding"]?.toLowerCase() || "identity";
  if (!signal)
    return refuse(404, { code: "NOT_FOUND", message: `the paths are ${Object.values(HTTP_PATH).join(", ")}` });
  if (request.method !== "POST") return refuse(405, { code: "UNIMPLEMENTED", message: "use POST" }, { allow: "POST" });
  if (!isJson && mediaType !== PROTOBUF) {
    return refuse(415, { code: "INVALID_ARGUMENT", message: `Content-Type must be ${PROTOBUF} or ${JSON_TYPE}` });
  }
  if (encoding !== "identity" && encoding !== "gzip") {
    return refuse(415, { code: "INVALID_ARGUMENT", message: "Content-Encoding must be gzip, or absent" });
  }

  const remote = isFromAnotherHost(request.socket);
  const upload = { stream: request, statedBytes: statedBytesOf(request), gzipped: encoding === "gzip" };
  const refusal = await server.receive(request.socket, upload, async (body) => {
    if (body.length > 0) await intake.submit(signal, isJson ? requestFromJson(signal, body) : body, remote);
  });
  if (!refusal) return respond(response, 200, contentType, isJson ? "{}" : "");
  refuse(HTTP_STATUS[refusal.kind], { code: GRPC_STATUS[refusal.kind], message: refusal.message }, headersFor(refusal));
}
