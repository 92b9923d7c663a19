import { assign, textAt } from "../event/lookup.ts";
import { changing, defineFilter } from "../ingest/filter.ts";
import { withDefault } from "../options/schema.ts";
import { names } from "../parsers/index.ts";
import { DELIMITER, SOURCE_FIELD } from "./common.ts";

export const delimited = defineFilter({
  type: "delimited",
  about: "Splits text into fields. There is no quoting.",
  options: {
    delimiter: withDefault(DELIMITER, "\\t", "Taken literally; `\\t` is a tab."),
    columns: withDefault(names, [], "Their names. The others are `field_N`, counted from 0."),
    ...SOURCE_FIELD,
  },
  create: ({ delimiter, columns, field }) =>
    changing((event) => {
      for (const [index, part] of (textAt(event, field)?.split(delimiter) ?? []).entries())
        assign(event, columns[index] || `field_${index}`, part);
    }),
});
