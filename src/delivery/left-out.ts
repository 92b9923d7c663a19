// A destination may accept a request and still reject some of its items for good, and a sink may skip some itself.
import { LOSS_REASONS } from "../ledger/delivery-counts.ts";
import { ITEM_NOUN, type Signal } from "../otlp/signal.ts";
import { itemCount } from "../store/record.ts";
import { counted } from "../system/text.ts";
import type { Destination } from "./destination.ts";
import type { Part } from "./items.ts";
import { type Delivered, describeSetback, isRejected, lossReasonOf, type Mixed, type Rejection } from "./sink.ts";

/** Logs what an accepted request left out, and queues a notice of what was rejected. The lane does the counting. */
export function reportLeftOut(
  destination: Destination,
  signal: Signal,
  outcome: Delivered | Mixed,
  records: Part[],
): void {
  if (outcome.kind === "delivered") {
    if (outcome.rejected) reportRejected(destination, signal, outcome.rejected, records);
    return;
  }
  const dropped = outcome.items.filter(isRejected);
  if (dropped[0]) reportRejected(destination, signal, { ...dropped[0].rejected, rejected: dropped.length }, records);
  const skipped = outcome.items.find((item) => item?.kind === "skipped");
  if (skipped) destination.rejections[signal].report(skipped.reason, `skipping events: ${describeSetback(skipped)}`);
}

function reportRejected(destination: Destination, signal: Signal, rejection: Rejection, records: Part[]): void {
  const { rejections, account } = destination;
  const { rejected, message, isUpperBound } = rejection;
  // OTLP counts rejected metrics by their data points.
  const isOfMetrics = signal === "metrics";
  const noun = isOfMetrics ? "data point" : ITEM_NOUN[signal];
  const items = isOfMetrics ? rejected : Math.min(rejected, itemCount(records));
  const what = items === 0 ? "warns" : `rejected ${isUpperBound ? "up to " : ""}${counted(items, noun)} for good`;
  // The wording often differs only in its numbers, and then it is the same state.
  const cause = `${items === 0} ${message.replace(/\d+/g, "")}`;
  rejections[signal].report(cause, `the destination ${what}: ${message || "no reason given"}`);
  // A notice has no sequence. If a rejected one were announced, notices would never end.
  if (items > 0 && records[0]?.seq !== 0n)
    account.announce({ noun, why: LOSS_REASONS[lossReasonOf(rejection)], items });
}
