import type { Account } from "../ledger/account.ts";
import { emptyCounts } from "../ledger/delivery-counts.ts";
import { bySignal, type Signal } from "../otlp/signal.ts";
import type { Head } from "../store/head.ts";
import { type Dropped, sumOf } from "../store/holders.ts";
import type { Sequence } from "../store/record.ts";
import { isAheadOf, itemsAhead, spanOf } from "./position.ts";
import type { ReaderState } from "./reader-state.ts";
import { isWithin } from "./spans.ts";

/**
 * Counts, exactly once, the items that left the store before one reader got them.
 *
 * Each record says how many items came before it. If a reader has finished at 500 and the next record says 800, then
 * 300 are gone. Those that it was told of when they were dropped are written off already, and it counts the rest now.
 */
export class MissingItems {
  readonly #state: ReaderState;
  readonly #account: Account;
  readonly #head: Head;
  /** The reader has these records in memory, so it does not lose them if the store does. */
  readonly #inMemory = bySignal(() => ({ after: 0n, through: 0n }));

  constructor(state: ReaderState, account: Account, head: Head) {
    this.#state = state;
    this.#account = account;
    this.#head = head;
  }

  noteInMemory(signal: Signal, through: Sequence, after: Sequence): void {
    this.#inMemory[signal] = { after, through };
  }

  /** Counts dropped items ahead of the main position now, before the reader reaches the gap that they leave. */
  writeOff(dropped: readonly Dropped[]): void {
    for (const signal of this.#state.signals) {
      const position = this.#state.position[signal];
      const unread: Dropped[] = [];
      for (const each of dropped.filter((each) => each.signal === signal && isAheadOf(position, each.seq)))
        (isWithin([this.#inMemory[signal]], each.seq) ? position.onlyInMemory : unread).push(each);
      if (unread.length === 0) continue;

      const inCounts = sumOf(
        unread.filter(({ isCounted }) => isCounted),
        "items",
      );
      const writtenOff = Math.min(inCounts, itemsAhead(position, this.#head.totals[signal]));
      position.writtenOff += writtenOff;
      const own = unread.map((each) => this.#passOverBands(each));
      const gone = Math.max(0, writtenOff + sumOf(own, "items") - inCounts);
      const lost = Math.min(gone, sumOf(own, "items") - sumOf(own, "unwanted"));
      this.#account.add({ ...emptyCounts(), skipped: gone - lost });
      const wanted = own.filter(({ items, unwanted = 0 }) => items > unwanted);
      if (wanted.length > 0) this.#account.lose(signal, "evicted", lost, ...spanOf(wanted));
    }
  }

  /** The bands count their own items. Returns what is left. */
  #passOverBands(dropped: Dropped): Dropped {
    let { items, unwanted = 0 } = dropped;
    for (const [index, band] of (this.#state.bands ?? []).entries()) {
      const inBand = dropped.inBands?.[index] ?? { items: 0, unwanted: 0 };
      band.balance -= inBand.items;
      [items, unwanted] = [items - inBand.items, unwanted - inBand.unwanted];
    }
    return { ...dropped, items, unwanted };
  }

  /** Moves the running count up to `items`, and counts those that it passes as missing. */
  pass(signal: Signal, items: number, nextTime: bigint): void {
    const position = this.#state.position[signal];
    if (items <= position.items) return;
    const missing = items - position.items;
    position.items = items;
    this.count(signal, missing, position.seq, position.time, nextTime);
  }

  /** Counts as lost those of the items, missing just above `after`, that were not written off. */
  count(signal: Signal, missing: number, after: Sequence, from = 0n, to = 0n): void {
    const position = this.#state.position[signal];
    const known = Math.min(missing, position.writtenOff);
    position.writtenOff -= known;
    const { evictedThrough } = this.#head;
    const reason = evictedThrough > 0n && after <= evictedThrough ? "evicted" : "missing";
    this.#account.lose(signal, reason, missing - known, from, to);
  }

  /** A replay client may acknowledge a record that was written off while it was on its way. That one was not lost. */
  refund(signal: Signal): void {
    const position = this.#state.position[signal];
    const refund = position.writtenOff - (this.#head.totals[signal] - position.items);
    if (refund <= 0) return;
    position.writtenOff -= refund;
    this.#account.refund(refund);
  }
}
