// What moves to a new spool besides the records: the inputs' checkpoints and counts, and the boots and losses.
import { dirname } from "node:path";
import type { InputCounts, Ledger } from "../ledger/ledger.ts";
import { timestampOf } from "../ledger/recency.ts";
import { type SpoolLocation, sidecarPath } from "../store/spool/spool.ts";
import { checkpointedInputs, checkpointsPath } from "../store/state/checkpoints.ts";
import { systemClock } from "../system/clock.ts";
import { messageOf } from "../system/errors.ts";
import { replaceAtomically } from "../system/files.ts";
import type { Log } from "../system/log.ts";
import type { Site } from "./site.ts";

/** A file in the old spool that holds the stream id of the spool which took over from it. */
export const movedToPath = (location: SpoolLocation): string => sidecarPath(location, "moved-to");

/**
 * Copies the inputs' checkpoints to the new spool. If that has its own, they stay: at worst they are older, which only
 * repeats lines. The exception is when `from` had earlier taken over from `to`, since `from` then has the newer ones.
 */
export async function carryCheckpoints(from: Site, to: Site, releases: boolean, log: Log): Promise<void> {
  const marker = movedToPath(to.location);
  try {
    const isLater = to.files.readWhole(marker)?.toString().trim() === `${from.store.streamId}`;
    for (const input of checkpointedInputs(from.files, from.location)) {
      const path = checkpointsPath(to.location, input);
      const bytes = isLater || !to.files.stat(path) ? from.files.readWhole(path) : undefined;
      if (!bytes) continue;
      await to.files.makeDirectory(dirname(path));
      await replaceAtomically(to.files, path, bytes);
    }
    await to.files.remove(marker);
  } catch (error) {
    log.warn(`cannot move the inputs' positions, so lines may be read twice: ${messageOf(error)}`);
  }
  if (releases) await replaceAtomically(from.files, marker, `${to.store.streamId}\n`).catch(() => {});
}

/**
 * Merges the losses and the boots, whose clock steps the moved records may need. For one that both spools know,
 * `first` wins. What comes from the other spool is copied, so that it is not changed there.
 */
export function carryHistory(to: Site, first: Site, second: Site): void {
  const merge = <T>(listOf: (ledger: Ledger) => T[], keyOf: (entry: T) => string): void => {
    const from = (site: Site): T[] =>
      site === to ? listOf(site.store.ledger) : structuredClone(listOf(site.store.ledger));
    const known = new Set(from(first).map(keyOf));
    const merged = [...from(first), ...from(second).filter((entry) => !known.has(keyOf(entry)))];
    listOf(to.store.ledger).splice(0, Number.POSITIVE_INFINITY, ...merged);
  };
  merge(
    ({ boots }) => boots,
    ({ id }) => id,
  );
  merge(
    ({ incidents }) => incidents,
    ({ bootId, uptimeMs, why, reader }) => `${bootId} ${uptimeMs} ${reader} ${why}`,
  );
}

/** If the process that last used `from` crashed, this has the gaps from that crash counted in `to`. */
export function carryUnreported(from: Site, to: Site): void {
  const { ledger } = to.store;
  for (const [name, counts] of from.store.ledger.inputs) {
    if (counts.storedUntilMs !== undefined) ledger.countsOf(name).storedUntilMs ??= counts.storedUntilMs;
    counts.storedUntilMs = undefined;
  }
  for (const gap of from.untold.splice(0)) {
    ledger.countSpoolGap(gap, timestampOf(systemClock()));
    to.untold.push(gap);
  }
  carryHistory(to, to, from);
  from.store.ledger.changed();
}

/**
 * The running inputs hold on to their objects in the ledger, so those objects move to the new one. Each then shows the
 * new spool's counts, and what it has counted since the old one was opened. `accepted` follows the records instead.
 */
export function carryRunningCounts(from: Site, to: Site): void {
  for (const [name, running] of from.store.ledger.inputs) {
    const [before, found] = [from.inputCountsAtStart.get(name), to.store.ledger.countsOf(name)];
    const sumByReason = (of: (counts?: InputCounts) => Record<string, number> | undefined): Record<string, number> => {
      const sums = { ...of(found) };
      for (const [reason, count] of Object.entries(of(running) ?? {}))
        if (count > (of(before)?.[reason] ?? 0))
          sums[reason] = (sums[reason] ?? 0) + count - (of(before)?.[reason] ?? 0);
      return sums;
    };
    from.store.ledger.inputs.set(name, { ...structuredClone(running), storedUntilMs: undefined });
    const carried: InputCounts = {
      accepted: found.accepted,
      filtered: found.filtered + running.filtered - (before?.filtered ?? 0),
      refused: found.refused + running.refused - (before?.refused ?? 0),
      lost: sumByReason((counts) => counts?.lost),
      gaps: sumByReason((counts) => counts?.gaps),
      lastLossAt: running.lastLossAt ?? found.lastLossAt,
      lastGapAt: running.lastGapAt ?? found.lastGapAt,
    };
    to.store.ledger.inputs.set(name, Object.assign(running, carried));
  }
  from.store.ledger.changed();
  to.store.ledger.changed();
  to.rememberInputCounts();
}
