import { bootName } from "../event/query.ts";
import type { Moment } from "../system/clock-history.ts";
import { Failure } from "../system/errors.ts";
import { counted } from "../system/text.ts";
import type { Archive, HeaderVisitor } from "./archive.ts";

/** The name of each boot that stored something, the latest first. It reads back only until `isEnough` says so. */
async function latestBoots(archive: Archive, isEnough: (boots: Set<string>) => boolean): Promise<string[]> {
  const boots = new Set<string>();
  const enough = new AbortController();
  const add = (arrival: Moment | undefined): boolean => {
    if (arrival && isEnough(boots.add(bootName(arrival.bootId)))) enough.abort();
    return arrival !== undefined;
  };
  const visitor: HeaderVisitor = {
    add({ header }) {
      for (const { arrival } of [...(header.extension?.runs ?? [])].reverse()) add(arrival);
    },
    takeOutline: ({ arrivals }) => add(arrivals[0]),
  };
  await archive.visitHeaders(visitor, { direction: "backward", stop: enough.signal });
  return [...boots];
}

/** `typed` is 0 for the latest boot that stored something, -1 for the one before, or else a boot's id or the start of one. */
export async function findBoot(archive: Archive, typed: string): Promise<string> {
  const back = /^(0|-\d+)$/.test(typed) ? Math.abs(Number(typed)) : undefined;
  const start = typed.toLowerCase().replaceAll("-", "").slice(0, 16);
  const boots = await latestBoots(archive, (seen) => (back === undefined ? seen.has(start) : seen.size > back));
  const [found, another] = back === undefined ? boots.filter((boot) => boot.startsWith(start)) : [boots[back]];
  if (another) throw new Failure(`more than one boot's id starts with ${typed}`);
  if (found) return found;
  throw new Failure(`there is no boot ${typed} in the spool, which has records of ${counted(boots.length, "boot")}`);
}
