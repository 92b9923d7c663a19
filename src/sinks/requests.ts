import {
  type BadData,
  type Batch,
  DELIVERED,
  type Delay,
  type Delivered,
  type ItemOutcome,
  type Outcome,
  outcomeOfItems,
} from "../delivery/sink.ts";

/**
 * For a batch that takes several requests, each with some of its items, by index. It stops at the first that fails.
 * A refusal of several items says nothing of any one, so they are left for a batch of their own, which is then narrowed.
 */
export async function sendInTurn(
  batch: Batch,
  requests: Iterable<number[]>,
  send: (indexes: number[]) => Promise<Delivered | BadData | Delay>,
): Promise<Outcome> {
  const outcomes: (ItemOutcome | undefined)[] = [];
  for (const indexes of requests) {
    const outcome = await send(indexes);
    if (outcome.kind === "bad-data" && outcomes.length > 0) break;
    for (const index of indexes) outcomes[index] = outcome.kind === "delivered" ? DELIVERED : outcome;
    if (outcome.kind !== "delivered") break;
  }
  return outcomeOfItems(batch, Array.from(outcomes));
}
