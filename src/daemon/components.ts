import type { Components } from "../config/config.ts";
import { FILTER_TYPES } from "../filters/index.ts";
import { INPUT_TYPES } from "../inputs/index.ts";
import { SINK_TYPES } from "../sinks/index.ts";

export const BUILT_IN: Components = { inputs: INPUT_TYPES, filters: FILTER_TYPES, sinks: SINK_TYPES };
