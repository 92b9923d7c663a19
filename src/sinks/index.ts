import type { SinkType } from "../delivery/sink.ts";
import { otlp } from "./otlp/otlp.ts";

export const SINK_TYPES: SinkType[] = [otlp];
