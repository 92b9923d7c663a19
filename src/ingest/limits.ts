import { optional, withDefault } from "../options/schema.ts";
import type { OptionsOf } from "../options/section.ts";
import { count, duration, MIB, size } from "../options/values.ts";

const batchBytes = size("bytes", 1);
const clients = count(1);

/** Under `ingest`, for every input. */
export const LIMIT_OPTIONS = {
  "max-batch-bytes": withDefault(batchBytes, MIB, "The largest record, after decompression. A larger one is refused."),
  "max-clients": withDefault(clients, 32, "Clients that one listener serves at once. Idle connections do not count."),
  "stall-timeout-ms": withDefault(duration(1), 15_000, "Refuses a client that goes silent in the middle of a request."),
};

export type Limits = OptionsOf<typeof LIMIT_OPTIONS>;

const own = (key: string): [string, string] => ["This input's own limit.", `ingest.${key}`];

/** In an input's entry. */
export const OWN_LIMIT_OPTIONS = {
  "max-batch-bytes": optional(batchBytes, ...own("max-batch-bytes")),
  "max-clients": optional(clients, ...own("max-clients")),
  "stall-timeout-ms": optional(duration(1), ...own("stall-timeout-ms")),
};

export function limitsFor(shared: Limits, ownLimits: Partial<Limits>): Limits {
  return { ...shared, ...Object.fromEntries(Object.entries(ownLimits).filter(([, value]) => value !== undefined)) };
}
