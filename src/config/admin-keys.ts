import { optional, scalar, withDefault } from "../options/schema.ts";
import { needs, type OptionsOf } from "../options/section.ts";
import { url } from "../options/url.ts";
import { address, duration, flag, matching } from "../options/values.ts";

const urlPath = matching(/^\/[\w./~-]*$/, "a path that starts with /");
const share = scalar("a share above 0 and up to 1, or a percentage", (text) => {
  const value = text.endsWith("%") ? Number(text.slice(0, -1)) / 100 : Number(text);
  return value > 0 && value <= 1 ? value : undefined;
});

export const ADMIN_KEYS = {
  listen: optional(
    address,
    "Serves `/metrics`, `/health`, `/ready` and `/deadletters`, to anyone who can connect.",
    "off",
  ),
  "metrics-path": withDefault(urlPath, "/metrics", "Where the metrics are."),
  "metrics-prefix": withDefault(matching(/^[a-z_]\w*$/i, "a metric's name"), "logjet", "Starts their names."),
  ready: {
    path: withDefault(urlPath, "/ready", "Where readiness is."),
    "spool-threshold": withDefault(share, 0.8, "It is not ready while the store is fuller than this."),
    "require-sinks": withDefault(flag, true, "It is not ready while a sink is holding its records."),
    "require-files": withDefault(flag, false, "It is not ready while no file is being tailed."),
  },
  register: {
    url: optional(url(["http", "https"]), "A controller, which gets a PUT at start-up and a DELETE at the end."),
    "timeout-ms": withDefault(duration(1), 5000, "For the PUT."),
  },
};

export type AdminOptions = OptionsOf<typeof ADMIN_KEYS>;

export const ADMIN_RULES = [needs("admin.register.url", "admin.listen")];
