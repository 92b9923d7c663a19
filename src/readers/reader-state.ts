import { type AccountEntries, emptyAccount } from "../ledger/account.ts";
import type { DestinationId } from "../ledger/destination.ts";
import { type BySignal, SIGNALS, type Signal } from "../otlp/signal.ts";
import type { Evicting } from "../store/holders.ts";
import type { BandState } from "./band.ts";
import { type Position, positionAtStart } from "./position.ts";

/** All that is saved of a reader. It is saved in one piece, so that the position and the counts agree after any crash. */
export interface ReaderState {
  signals: readonly Signal[];
  position: Position;
  /** The most severe comes first. */
  bands?: BandState[];
  account: AccountEntries;
  destination?: DestinationId;
  evicting?: Evicting;
}

export function stateAtStart(itemsBefore: BySignal<number>, seq = 0n): ReaderState {
  return { signals: SIGNALS, position: positionAtStart(itemsBefore, seq), account: emptyAccount() };
}
