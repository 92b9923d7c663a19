import type { SinkType } from "../delivery/sink.ts";
import { file } from "./file/file.ts";
import { nullSink } from "./null.ts";
import { otlp } from "./otlp/otlp.ts";
import { stdout } from "./stdout.ts";

export const SINK_TYPES: SinkType[] = [otlp, file, stdout, nullSink];
