import type { Components } from "../config/config.ts";
import { extend, type Types } from "../extensions/load.ts";
import { FILTER_TYPES } from "../filters/index.ts";
import { INPUT_TYPES } from "../inputs/index.ts";
import { withGroups } from "../sinks/groups.ts";
import { SINK_TYPES } from "../sinks/index.ts";

function componentsOf(types: Types): Components {
  return {
    ...types,
    sinks: withGroups(types.sinks),
    extendedBy: (extension) => componentsOf(extend(types, extension)),
  };
}

export const BUILT_IN = componentsOf({
  inputs: INPUT_TYPES,
  filters: FILTER_TYPES,
  sinks: SINK_TYPES,
  parsers: new Map(),
  extensions: { sources: [], names: [] },
});
