import { textAt } from "../event/lookup.ts";
import { timeFormat } from "../event/options.ts";
import { guessTime } from "../event/time.ts";
import { changing, defineFilter } from "../ingest/filter.ts";
import { optional, withDefault } from "../options/schema.ts";
import { text } from "../options/values.ts";
import { settingsIn } from "../parsers/index.ts";
import { TIMEZONE } from "./common.ts";

export const timestamp = defineFilter({
  type: "timestamp",
  about: "Sets the time from a field.",
  options: {
    field: withDefault(text, "timestamp", "What it reads."),
    format: optional(
      timeFormat,
      "strftime's (`%d/%m/%Y %H:%M`) or moment.js's (`DD/MM/YYYY HH:mm`).",
      "any usual spelling",
    ),
    ...TIMEZONE,
  },
  create({ field, format, timezone }) {
    const settingAt = settingsIn(timezone);
    return changing((event, nowMs) => {
      const written = textAt(event, field)?.trim();
      if (written === undefined) return;
      const time = format ? format.parse(written, settingAt(nowMs)) : guessTime(written, settingAt(nowMs));
      if (time === undefined)
        throw new Error(`${field} is not ${format ? "in that format" : "a time that can be read without a format"}`);
      event.time = time;
    });
  },
});
