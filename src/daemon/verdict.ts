// The first line of `ljd status`.
import { isHeldOnPurpose } from "../delivery/gate.ts";
import { DRAIN } from "../readers/reader.ts";
import { formatDuration, grouped } from "../system/text.ts";
import type { SinkStatus, Status, TrialStatus } from "./status.ts";

const MAX_NAMES = 4;
const NEARLY_FULL = 0.75;

export interface Verdict {
  /** False while something keeps records from their destination. Neither a past loss nor a hold on purpose makes it false. */
  gettingOut: boolean;
  summary: string;
}

function namesOf(parts: { name: string }[]): string {
  const names = parts.slice(0, MAX_NAMES).map(({ name }) => (name === DRAIN ? "the bridge" : name));
  return names.join(", ") + (parts.length > MAX_NAMES ? ` and ${parts.length - MAX_NAMES} more` : "");
}

function hasPendingRequest({ requests = [] }: SinkStatus): boolean {
  return requests.some(({ state }) => state === "pending");
}

export function verdictOn(status: Status): Verdict {
  const obstacle = obstacleIn(status);
  const present = obstacle ?? backlogIn(status);
  const past = lastDayOf(status);
  const summary = past
    ? `${present ?? "Nothing is waiting."} In the last day, ${past}.`
    : (present ?? allClear(status));
  // A daemon from before an upgrade says nothing of its configuration.
  const warning = status.configuration?.fallback ? " The configuration file is NOT in force." : "";
  return { gettingOut: obstacle === undefined, summary: summary + warning };
}

export function describeTrial({ secondsLeft, waitingFor }: TrialStatus): string {
  const condition = waitingFor.length > 0 ? `unless ${waitingFor.join(" and ")} can deliver` : "since it has no sink";
  return `the new configuration is on trial, and is reverted in ${formatDuration(secondsLeft * 1000)} ${condition}`;
}

function obstacleIn({ running, inputs, sinks, store }: Status): string | undefined {
  const configured = sinks.filter(({ state }) => state !== "not-configured");
  const held = configured.filter(({ state, onlyRequestsWait }) => state !== "ok" && !onlyRequestsWait);
  const waiting = held.filter((sink) => sink.pending > 0 || hasPendingRequest(sink));
  // A hold on purpose is no fault until it is about to cost records.
  const stuck =
    store.lastError || store.fullness >= NEARLY_FULL ? waiting : waiting.filter((sink) => !isHeldOnPurpose(sink));
  const unread = inputs.filter(({ state }) => state === "not-reading");
  if (!running) return "Records are NOT getting out: ljd is not running.";
  if (stuck.length === 1 && stuck[0]?.name === DRAIN && !store.lastError) return "Records are waiting for a bridge.";
  if (stuck.length > 0) return `Records are NOT getting out to ${namesOf(stuck)}.`;
  if (configured.length === 0) return "Records are stored and NOT sent: no sink is configured.";
  if (store.lastError) return "New records are being refused.";
  if (unread.length > 0) return `Records are NOT being read from ${namesOf(unread)}.`;
  return undefined;
}

function backlogIn({ inputs, sinks, store }: Status): string | undefined {
  const waiting =
    store.unwritten +
    Math.max(0, ...sinks.filter(({ state }) => state !== "not-configured").map(({ pending }) => pending));
  const behind = inputs.filter(({ state }) => state === "behind");
  const asked = sinks.filter((sink) => sink.state !== "not-configured" && hasPendingRequest(sink));
  const held = sinks.filter(({ pending }) => pending > 0);
  const onPurpose = held.filter(isHeldOnPurpose);
  if (onPurpose.length > 0) return `Records are held on purpose for ${namesOf(onPurpose)}; ${grouped(waiting)} to go.`;
  if (waiting > 0) return `Records are getting out; ${grouped(waiting)} to go.`;
  const overQuota = asked.filter(({ onlyRequestsWait }) => onlyRequestsWait);
  if (overQuota.length > 0) return `What was asked for waits for the quota of ${namesOf(overQuota)}.`;
  if (asked.length > 0) return `What was asked for is still to be sent to ${namesOf(asked)}.`;
  if (behind.length > 0) return `Records are getting out; more are on their way from ${namesOf(behind)}.`;
  if (held.length > 0) return `Records are getting out, and are also held for ${namesOf(held)}.`;
  return undefined;
}

function lastDayOf({ inputs, sinks }: Status): string {
  const events = {
    "lost records": [...inputs, ...sinks].filter(({ inLastDay }) => inLastDay.lost),
    "had a gap": [...inputs, ...sinks].filter(({ inLastDay }) => inLastDay.gaps),
    "quarantined records": sinks.filter(({ inLastDay }) => inLastDay.quarantined),
  };
  return Object.entries(events)
    .filter(([, parts]) => parts.length > 0)
    .map(([what, parts]) => `${namesOf(parts)} ${what}`)
    .join("; ");
}

function allClear({ inputs, sinks }: Status): string {
  const missedEarlier =
    inputs.some(({ lost, gaps }) => lost + gaps > 0) ||
    sinks.some(({ lost, quarantined, contextGaps = 0 }) => lost + quarantined + contextGaps > 0);
  return missedEarlier ? "Everything has got out in the last day." : "Everything has got out.";
}
