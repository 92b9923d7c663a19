import { optional, withDefault } from "../options/schema.ts";
import { choice, path } from "../options/values.ts";
import { LOG_LEVELS } from "../system/daemon-log.ts";

export const LOG_KEYS = {
  level: withDefault(choice(LOG_LEVELS), "info", "Of the daemon's own log."),
  format: withDefault(choice(["text", "json"]), "text", "Of its lines."),
  file: optional(path, "Where they go. Past 1 MiB it becomes `FILE.1`, and a new one starts.", "standard error"),
};
