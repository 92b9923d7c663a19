import { changing, defineFilter } from "../ingest/filter.ts";

export const trim = defineFilter({
  type: "trim",
  about: "Removes the white space around the message.",
  options: {},
  create: () =>
    changing((event) => {
      if (typeof event.message === "string") event.message = event.message.trim();
    }),
});
