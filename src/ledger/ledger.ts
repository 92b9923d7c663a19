import type { Boot } from "../system/clock-history.ts";
import { addIncident, type Incident } from "./incidents.ts";
import type { Loss } from "./loss.ts";
import type { Timestamp } from "./recency.ts";

/** The gaps in the spool itself are shown as those of an input of this name, which no real one can have. */
const SPOOL = "_spool";

/** One input's counts of items, since the spool was made. */
export interface InputCounts {
  accepted: number;
  filtered: number;
  /** Items that the sender was told to keep. A request that could not be read counts as one item. */
  refused: number;
  /** By reason. */
  lost: Record<string, number>;
  /** The number of gaps, by cause. A gap is a loss whose number of items is unknown. */
  gaps?: Record<string, number>;
  lastLossAt?: Timestamp;
  lastGapAt?: Timestamp;
  /**
   * Set while a running input holds records that a crash would lose: the wall clock up to which all of its records are
   * known to be stored. A clean stop removes it, so finding it at start-up means that there is a gap.
   */
  storedUntilMs?: number;
}

export interface LedgerEntries {
  inputs: [name: string, InputCounts][];
  boots: Boot[];
  incidents?: Incident[];
}

/** What is remembered beside the records and the readers' positions: each input's counts, the boots and the losses. */
export class Ledger {
  readonly inputs: Map<string, InputCounts>;
  /** Newest first, as are the incidents. */
  readonly boots: Boot[];
  readonly incidents: Incident[];
  /** Call this after any change, except to `accepted`, which can be recounted from the blocks. */
  changed: () => void = () => {};
  /** Called just before a save, for facts that are worth having but not worth a write of their own. */
  stamp: () => void = () => {};

  constructor({ inputs, boots, incidents = [] }: LedgerEntries = { inputs: [], boots: [] }) {
    this.inputs = new Map(inputs);
    this.boots = boots;
    this.incidents = incidents;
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

  /** Remembers when it happened. An incident that only grows waits for the next save, so a long one adds no writes. */
  noteLoss(loss: Loss, now: Timestamp, reader?: string): void {
    if (addIncident(this.incidents, loss, now, reader)) this.changed();
  }

  /** Counts a gap that cannot be traced to an input. */
  countSpoolGap(gap: Loss, now: Timestamp): void {
    const counts = this.countsOf(SPOOL);
    counts.gaps = { ...counts.gaps, [gap.why]: (counts.gaps?.[gap.why] ?? 0) + 1 };
    counts.lastGapAt = now;
    this.changed();
  }

  countAccepted(records: readonly { items: number; arrival?: { input: string; wallMs: number } }[]): void {
    for (const { items, arrival } of records) {
      if (!arrival) continue;
      const counts = this.countsOf(arrival.input);
      counts.accepted += items;
      if (counts.storedUntilMs !== undefined) counts.storedUntilMs = arrival.wallMs;
    }
  }
}

/** Where an input's counts go: the ledger of a store, or of a bridge. */
export interface Bookkeeper {
  readonly ledger: Ledger;
  /** Queues a notice of the loss for every destination. */
  announce(loss: Loss): void;
  /** Saves the counts and the notices now, as far as it can. It does not reject. */
  save(): Promise<void>;
}
