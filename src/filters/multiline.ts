import { defineFilter } from "../ingest/filter.ts";
import { MULTILINE_OPTIONS, Multiline } from "../ingest/multiline.ts";

export const multiline = defineFilter({
  type: "multiline",
  about:
    "Joins messages from one sender into one event. From an input that acknowledges, it joins within each request.",
  options: MULTILINE_OPTIONS,
  create: (options) => ({ forStream: () => new Multiline(options) }),
});
