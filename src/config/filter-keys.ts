import { condition } from "../event/options.ts";
import type { Filtering, Stage } from "../ingest/filter.ts";
import { stageOf } from "../ingest/filters.ts";
import type { Configured, Environment } from "../options/component.ts";
import { optional } from "../options/schema.ts";
import type { OptionsOf } from "../options/section.ts";
import type { Log } from "../system/log.ts";

export const COMMON_FILTER_OPTIONS = { when: optional(condition, "Other events pass unchanged.") };

export type FilterConfig = Configured<Environment, Filtering, OptionsOf<typeof COMMON_FILTER_OPTIONS>>;

/** For these the condition is the job itself, not a limit on it. */
const SELECTING = ["keep", "drop"];

export function createStages(filters: FilterConfig[], environment: Environment, log: Log): Promise<Stage[]> {
  return Promise.all(
    filters.map(async ({ type, common, create }, index) =>
      stageOf(
        `filter ${index + 1} (${type})`,
        await create(environment),
        log,
        SELECTING.includes(type) ? undefined : common.when,
      ),
    ),
  );
}
