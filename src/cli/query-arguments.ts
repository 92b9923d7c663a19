import type { Query } from "../event/query.ts";
import { SEVERITY_NAMES, severityNamed } from "../event/severity.ts";
import { toRfc3339 } from "../event/time.ts";
import { ageIn, fromTypedTime } from "../event/typed-time.ts";
import { type Schema, scalar } from "../options/schema.ts";
import { matching, regex, text } from "../options/values.ts";
import type { Archive } from "../query/archive.ts";
import { findBoot } from "../query/boot-lookup.ts";
import { UsageError } from "../system/errors.ts";
import type { Arguments, Flag } from "./command.ts";
import { archiveFrom } from "./spool-arguments.ts";

/** The conditions that every command which searches a spool takes. */
export const QUERY_FLAGS: Record<string, Flag> = {
  since: { value: "TIME", about: "from this time (14:00, yesterday) or age (90m)" },
  until: { value: "TIME", about: "up to this time or age" },
  severity: { value: "LEVEL", about: `at least ${SEVERITY_NAMES.join(", ")}` },
  service: { value: "NAME", about: "only records of this service" },
  host: { value: "NAME", about: "only records of this host" },
  tag: { value: "TAG", about: "only records with this tag" },
  boot: { value: "BOOT", about: "only records of the latest boot (0), an earlier one (-1), or this id" },
  grep: { value: "REGEX", about: "only records whose message, or a field, matches" },
};

/** Any severity that `ljd cat --json` prints, which may be the sender's own word or a number. */
const severity: Schema<number> = scalar(
  `${SEVERITY_NAMES.join(", ")}, a word of syslog's, or a number from 1 to 24`,
  (typed) => (/^([1-9]|1\d|2[0-4])$/.test(typed) ? Number(typed) : severityNamed(typed)),
);

const boot = matching(
  /^(0|-\d+|[\da-f][\da-f-]{3,35})$/i,
  "0 for the latest boot, -1 for the one before, or a boot's id",
);

export const hasConditions = (args: Arguments): boolean => Object.keys(QUERY_FLAGS).some((flag) => args.has(flag));

/** The archive and the conditions that the command line names. Wrong usage is reported before anything is opened. */
export async function searchFrom(args: Arguments): Promise<{ archive: Archive; query: Query }> {
  const [query, typed] = [queryFrom(args), args.get("boot", boot)];
  const archive = await archiveFrom(args);
  return { archive, query: typed === undefined ? query : { ...query, boot: await findBoot(archive, typed) } };
}

/** All the conditions but `--boot`, which only `searchFrom` can look up. */
export function queryFrom(args: Arguments): Query {
  const nowMs = Date.now();
  const moment = (notBefore?: bigint): Schema<bigint> =>
    scalar("a time such as 2025-03-04T10:15:30Z, 14:00 or yesterday, or an age such as 90m", (typed) =>
      fromTypedTime(typed, nowMs, notBefore),
    );
  const since = args.get("since", moment());
  // In `--since "yesterday 14:00" --until 14:10` both are of one day. An age names no day.
  const namesDay = ageIn(args.get("since", text) ?? "") === undefined;
  const until = args.get("until", moment(namesDay ? since : undefined));
  if (since !== undefined && until !== undefined && since > until)
    throw new UsageError(`--until (${toRfc3339(until)}) is before --since (${toRfc3339(since)})`);
  return {
    since: since?.toString(),
    until: until?.toString(),
    severity: args.get("severity", severity),
    service: args.get("service", text),
    host: args.get("host", text),
    tag: args.get("tag", text),
    grep: args.get("grep", regex) && args.get("grep", text),
  };
}
