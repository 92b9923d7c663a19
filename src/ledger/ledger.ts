import type { Boot } from "../system/clock-history.ts";

/** In items, since the spool was made. */
export interface InputCounts {
  accepted: number;
  filtered: number;
  /** The sender was told, and still has them. What could not be read counts as one. */
  refused: number;
  /** By reason. */
  lost: Record<string, number>;
}

export interface LedgerEntries {
  inputs: [name: string, InputCounts][];
  boots: Boot[];
}

/** What is remembered beside the records and the readers' positions: each input's counts, and the clock's steps. */
export class Ledger {
  readonly inputs: Map<string, InputCounts>;
  readonly boots: Boot[];
  /** To call after any change but to `accepted`, which the blocks themselves show. */
  changed: () => void = () => {};

  constructor({ inputs, boots }: LedgerEntries = { inputs: [], boots: [] }) {
    this.inputs = new Map(inputs);
    this.boots = boots;
  }

  get accepted(): number {
    return [...this.inputs.values()].reduce((sum, { accepted }) => sum + accepted, 0);
  }

  countsOf(input: string): InputCounts {
    let counts = this.inputs.get(input);
    if (!counts) {
      counts = { accepted: 0, filtered: 0, refused: 0, lost: {} };
      this.inputs.set(input, counts);
    }
    return counts;
  }

  countAccepted(records: readonly { items: number; arrival?: { input: string } }[]): void {
    for (const { items, arrival } of records) if (arrival) this.countsOf(arrival.input).accepted += items;
  }
}
