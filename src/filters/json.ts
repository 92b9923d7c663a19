import { defineFilter } from "../ingest/filter.ts";
import { parsing } from "../parsers/index.ts";
import { objectIn } from "../parsers/json.ts";
import { SOURCE_FIELD } from "./common.ts";

export const json = defineFilter({
  type: "json",
  about: "Merges the JSON object that runs from the first `{` to the end into the fields.",
  options: SOURCE_FIELD,
  create: (options) =>
    parsing((text, event) => {
      const object = objectIn(text.slice(text.indexOf("{")));
      for (const [key, value] of object ?? []) event.fields.set(key, value);
      return object !== undefined;
    }, options),
});
