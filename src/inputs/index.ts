import type { InputType } from "../ingest/input.ts";
import { otlpGrpc } from "./otlp-grpc.ts";
import { otlpHttp } from "./otlp-http.ts";

export const INPUT_TYPES: InputType[] = [otlpHttp, otlpGrpc];
