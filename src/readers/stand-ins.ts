// While a configuration is on trial, each sink that it changes has a stand-in: a reader that stays where the sink was
// and never reads. The store therefore keeps whatever the changed sink skips or sends elsewhere. If the change is
// undone, the sink goes back to its stand-in's position. Stand-ins are saved like any reader, so they outlast a reboot.
import { addCounts, emptyCounts, excessOf } from "../ledger/delivery-counts.ts";
import type { DestinationId } from "../ledger/destination.ts";
import { bySignal } from "../otlp/signal.ts";
import type { Reader } from "./reader.ts";
import { type ReaderState, stateAtStart } from "./reader-state.ts";
import { fromSaved, toSaved } from "./saved-reader.ts";

/** No sink's name starts like this. */
const PREFIX = "_before-";

export const standInName = (sink: string): string => PREFIX + sink;
export const isStandIn = ({ name }: Pick<Reader, "name">): boolean => name.startsWith(PREFIX);
export const sinkOf = (standIn: Reader): string => standIn.name.slice(PREFIX.length);

export function copyOfState({ state }: Reader): ReaderState {
  return fromSaved(JSON.parse(JSON.stringify(toSaved(state, 0n))));
}

/** The stand-in of a sink that the trial added wants no signal. It only records that there was no such sink before. */
export function stateOfNoSink(): ReaderState {
  return { ...stateAtStart(bySignal(() => 0)), signals: [] };
}

export const standsForNoSink = ({ state }: Reader): boolean => state.signals.length === 0;

/** A sink that sent the same records to the same place during the trial has missed nothing, and must not repeat them. */
export function hasMissedRecords({ destination: before }: Reader, onTrial: DestinationId | undefined): boolean {
  return before?.address !== onTrial?.address || before?.selection !== onTrial?.selection;
}

/** Bytes that were sent during the trial still count against the quotas, and what `ljd send` asked for still stands. */
export function rewoundState(reader: Reader, standIn: Reader): ReaderState {
  const { signals, destination } = reader.state;
  const { spending, recalls, contextGaps, lastGapAt, tally } = reader.state.account;
  const before = copyOfState(standIn);
  // The counts go back with the position. What that takes off them is noted, so that no metric falls.
  const takenBack = structuredClone(reader.state.account.takenBack) ?? emptyCounts();
  addCounts(takenBack, excessOf(tally, before.account.tally));
  return {
    ...before,
    signals,
    destination,
    account: { ...before.account, spending, recalls, contextGaps, lastGapAt, takenBack },
  };
}
