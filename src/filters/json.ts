import { textAt } from "../event/lookup.ts";
import { changing, defineFilter } from "../ingest/filter.ts";
import { objectIn } from "../parsers/json.ts";
import { SOURCE_FIELD } from "./common.ts";

export const json = defineFilter({
  type: "json",
  about: "Merges the JSON object that runs from the first `{` to the end into the fields.",
  options: SOURCE_FIELD,
  create: ({ field }) =>
    changing((event) => {
      const text = textAt(event, field) ?? "";
      for (const [key, value] of objectIn(text.slice(text.indexOf("{"))) ?? []) event.fields.set(key, value);
    }),
});
