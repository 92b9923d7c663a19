import type { InputType } from "../ingest/input.ts";
import { otlpGrpc } from "./otlp-grpc.ts";
import { otlpHttp } from "./otlp-http.ts";
import { plugin } from "./plugin/plugin.ts";
import { wire } from "./wire.ts";

export const INPUT_TYPES: InputType[] = [otlpHttp, otlpGrpc, wire, plugin];
