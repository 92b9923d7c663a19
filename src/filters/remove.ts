import type { Event } from "../event/event.ts";
import { assign } from "../event/lookup.ts";
import { changing, defineFilter } from "../ingest/filter.ts";
import { listOf, nonEmpty, required } from "../options/schema.ts";
import { text } from "../options/values.ts";

export const remove = defineFilter({
  type: "remove",
  about: "Removes fields or keys. It does so too if its condition fails to give an answer.",
  options: { fields: required(nonEmpty(listOf(text)), "Their names.") },
  create({ fields }) {
    const removeAll = (event: Event): void => {
      for (const name of fields) assign(event, name, undefined);
    };
    return { ...changing(removeAll), onFailure: removeAll };
  },
});
