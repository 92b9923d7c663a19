import { hostname } from "node:os";
import { type Event, newEvent, RESOURCE_KEYS, type Value } from "../event/event.ts";
import { toRfc3339 } from "../event/time.ts";
import { nanosecondsOf } from "../system/clock.ts";
import { isPlausible } from "../system/clock-history.ts";
import { counted } from "../system/text.ts";

const WARN = 13;

/** Items that were lost for one reason. An end of their span that is not known is left out. */
export interface Loss {
  noun: string;
  why: string;
  items: number;
  fromMs?: number;
  toMs?: number;
}

export const areAlike = (a: Loss, b: Loss): boolean => a.noun === b.noun && a.why === b.why;

export function addLoss(losses: Loss[], more: Loss): void {
  const known = losses.find((each) => areAlike(each, more));
  if (!known) return void losses.push({ ...more });
  const widen = (a: number | undefined, b: number | undefined, choose: (a: number, b: number) => number) =>
    a === undefined || b === undefined ? undefined : choose(a, b);
  known.items += more.items;
  known.fromMs = widen(known.fromMs, more.fromMs, Math.min);
  known.toMs = widen(known.toMs, more.toMs, Math.max);
}

/** The log record that tells a destination. */
export function noticeOf(
  { noun, why, items, fromMs, toMs }: Loss,
  nowMs: number,
  resource: ReadonlyMap<string, string>,
): Event {
  // A time from before the clock was set would mislead.
  const known = (ms: number | undefined) => (isPlausible(nowMs) && !isPlausible(ms ?? 0) ? undefined : ms);
  const [from, to] = [known(fromMs), known(toMs) ?? nowMs].map((ms) =>
    ms === undefined ? undefined : toRfc3339(nanosecondsOf(ms)),
  );
  const event = newEvent(`lost ${counted(items, noun)} ${from ? `from ${from} to` : "up to"} ${to}: ${why}`);
  const fields = { count: BigInt(items), reason: why, from, to };
  for (const [key, value] of Object.entries<Value | undefined>(fields))
    if (value) event.fields.set(`logjet.lost.${key}`, value);
  const others = new Map([...resource].filter(([key]) => !RESOURCE_KEYS.some(([, name]) => name === key)));
  return Object.assign(event, {
    time: nanosecondsOf(nowMs),
    severity: WARN,
    severityText: "WARN",
    service: "logjet",
    host: resource.get("host.name") ?? hostname(),
    resource: others,
  });
}
