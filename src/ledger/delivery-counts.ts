/** What became of the items that one reader has finished with. */
export interface DeliveryCounts {
  delivered: number;
  /** Not meant for this reader. */
  skipped: number;
  quarantined: number;
  lost: Partial<Record<LossReason, number>>;
}

export const LOSS_REASONS = {
  missing: "damaged or deleted before delivery",
  evicted: "dropped to make room",
  volatile: "still in memory when the daemon stopped",
  rejected: "rejected by the destination, which asked not to be sent them again",
  unconfirmed: "refused as part of a request that is not sent again; the destination may have stored some",
  forgotten: "released when their sink was removed or forgotten",
} as const;

export type LossReason = keyof typeof LOSS_REASONS;

export function emptyCounts(): DeliveryCounts {
  return { delivered: 0, skipped: 0, quarantined: 0, lost: {} };
}

export function countLoss(tally: DeliveryCounts, reason: LossReason, items: number): void {
  if (items > 0) tally.lost[reason] = (tally.lost[reason] ?? 0) + items;
}

export function addCounts(to: DeliveryCounts, more: DeliveryCounts): void {
  to.delivered += more.delivered;
  to.skipped += more.skipped;
  to.quarantined += more.quarantined;
  for (const reason in more.lost) countLoss(to, reason as LossReason, more.lost[reason as LossReason] ?? 0);
}

/** By how much each of the counts is greater than in `other`, or 0. */
export function excessOf(counts: DeliveryCounts, other: DeliveryCounts): DeliveryCounts {
  const excess = emptyCounts();
  for (const key of ["delivered", "skipped", "quarantined"] as const)
    excess[key] = Math.max(0, counts[key] - other[key]);
  for (const reason of Object.keys(counts.lost) as LossReason[])
    countLoss(excess, reason, (counts.lost[reason] ?? 0) - (other.lost[reason] ?? 0));
  return excess;
}

export function totalLost({ lost }: { lost: Partial<Record<string, number>> }): number {
  return Object.values(lost).reduce((sum: number, items) => sum + (items ?? 0), 0);
}
