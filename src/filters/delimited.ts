import { assign } from "../event/lookup.ts";
import { defineFilter } from "../ingest/filter.ts";
import { withDefault } from "../options/schema.ts";
import { names, parsing } from "../parsers/index.ts";
import { DELIMITER, SOURCE_FIELD } from "./common.ts";

export const delimited = defineFilter({
  type: "delimited",
  about: "Splits text into fields. There is no quoting.",
  options: {
    delimiter: withDefault(DELIMITER, "\\t", "Taken literally; `\\t` is a tab."),
    columns: withDefault(names, [], "Their names. The others are `field_N`, counted from 0."),
    ...SOURCE_FIELD,
  },
  create: (options) =>
    parsing((text, event) => {
      for (const [index, part] of text.split(options.delimiter).entries())
        assign(event, options.columns[index] || `field_${index}`, part);
      return true;
    }, options),
});
