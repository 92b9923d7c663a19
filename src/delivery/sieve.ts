import { countLoss, emptyTally, type Tally } from "../ledger/tally.ts";
import { laterOf, type Sequence, type StoredRecord } from "../store/record.ts";
import { messageOf } from "../system/errors.ts";
import type { Answer, Courier } from "./courier.ts";
import { firstThatFit, type Item, idOf, itemsOf, recordsOf } from "./items.ts";
import {
  type BadData,
  DELIVERED,
  delayIn,
  describeSetback,
  type ItemOutcome,
  type Mixed,
  type Setback,
} from "./sink.ts";
import type { Source } from "./source.ts";
import { findStale } from "./stale.ts";

/** Keeps refused records safe. It rejects if it cannot, and they are then held. */
export type SetAside = (records: StoredRecord[], refusal: Setback, attempts: number) => Promise<void>;

/** An answer, once the items that it settles are finished with. */
type Verdict = Exclude<Answer, Mixed>;

/** Items refused alone, with nothing accepted, before the queue is held. */
const MAX_SUSPECTS = 3;
const LEAST_HOLD_MS = 2000;

/** Items set aside in a row that suggest a stale backlog. */
const STALE_STREAK = 3;

/** The items of a record that are finished with, while others are not. */
interface Unfinished {
  /** How many it had. A probed record may be thinned before its turn, and then its indexes name others. */
  items: number;
  done: Set<number>;
  fate: Tally;
}

/**
 * Delivers what would not go through whole. It narrows the request until an item fails alone, and sets that aside,
 * but only once the destination has shown, by accepting another, that the fault is the item's.
 */
export class Sieve {
  readonly #courier: Courier;
  readonly #source: Source;
  readonly #setAside: SetAside;
  readonly #unfinished = new Map<Sequence, Unfinished>();
  #records: StoredRecord[] = [];
  #pending: Item[] = [];
  /** An acceptance vouches for setting one item aside. So a destination that goes bad costs one, not the spool. */
  #hasCredit = false;
  /** An acceptance that came after a refusal vouches for everything ahead of it. */
  #vouchedThrough: Sequence = 0n;
  #newestAcceptedTime = 0n;
  #streak = 0;
  #attemptsBefore = 0;

  constructor(courier: Courier, source: Source, setAside: SetAside) {
    this.#courier = courier;
    this.#source = source;
    this.#setAside = setAside;
  }

  /** Whether the record must not be sent as it is. */
  mustSift(record: StoredRecord): boolean {
    return record.flaw !== undefined || this.#unfinished.has(record.seq) || this.#source.bookmark?.get() !== undefined;
  }

  noteAccepted(time: bigint): void {
    this.#hasCredit = true;
    this.#streak = 0;
    this.#newestAcceptedTime = laterOf(this.#newestAcceptedTime, time);
  }

  /** Confirms each record as its last item is finished with. `answer` is what they got as one request, if they went. */
  async sift(records: StoredRecord[], answer?: Answer): Promise<void> {
    this.#attemptsBefore = this.#courier.attempts - Number(answer !== undefined);
    this.#records = [...records];
    this.#resume(records[0] as StoredRecord);
    await this.#narrow(records, answer).finally(() => this.#keepPlace());
  }

  /** A sink that takes an item at a time can be far into a record when it is stopped. */
  #keepPlace(): void {
    const [record] = this.#records;
    const { done, fate } = (record && this.#unfinishedOf(record)) ?? {};
    if (record && done && fate && [...done].every((index) => index < done.size))
      this.#source.bookmark?.set({ id: idOf(record, 0n), done: done.size, fate });
  }

  #resume(record: StoredRecord): void {
    const bookmark = this.#source.bookmark?.get();
    if (bookmark?.id !== idOf(record, 0n) || this.#unfinishedOf(record)) return;
    this.#unfinished.set(record.seq, {
      items: record.items,
      done: new Set(Array(bookmark.done).keys()),
      fate: structuredClone(bookmark.fate),
    });
  }

  async #narrow(records: StoredRecord[], answer: Answer | undefined): Promise<void> {
    this.#pending = records.flatMap((record) => this.#unsentItemsOf(record));
    for (const item of this.#pending.filter(({ record }) => record.flaw)) {
      while (!(await this.#quarantine([item], { reason: `not OTLP: ${item.record.flaw}` })));
    }

    let known = answer;
    let span = this.#pending.length;
    let suspects = 0;
    let soughtStale = false;
    while (this.#pending.length > 0) {
      if (this.#streak >= STALE_STREAK && !soughtStale) {
        soughtStale = true;
        if (await this.#setAsideStale()) known = undefined;
        continue;
      }
      const wanted = this.#pending.slice(suspects, suspects + span);
      const group = known ? wanted : firstThatFit(wanted, this.#courier.quotaBytes);
      const [first] = group as [Item];
      const outcome = await (known ? this.#settle(group, known) : this.#send(group));
      known = undefined;
      // The rest may wait for weeks, and a crash must not spend the quota twice.
      if (group.length < wanted.length) this.#keepPlace();

      if (outcome.kind === "delivered" && suspects > 0) {
        // They get one more try, in case the destination was mended just now.
        this.#vouchedThrough = first.record.seq;
        [suspects, span] = [0, 1];
      } else if (outcome.kind === "delivered") span = Math.min(2 * span, this.#pending.length);
      else if (outcome.kind === "timed-out" || group.length > 1) span = Math.ceil(group.length / 2);
      else if (suspects === 0 && (this.#hasCredit || first.record.seq <= this.#vouchedThrough)) {
        await this.#quarantine(group, outcome);
      } else if (++suspects === Math.min(MAX_SUSPECTS, this.#pending.length)) {
        if (!(await this.#probe(suspects))) await this.#courier.hold(refusingAll(outcome), LEAST_HOLD_MS);
        [suspects, span] = [0, 1];
      }
    }
    this.#confirmFinished();
  }

  /** Offers later items, out of turn, until one is accepted. */
  async #probe(suspects: number): Promise<boolean> {
    const ahead = (await this.#source.lookAhead().catch(() => [])).filter((record) => !record.flaw);
    const [next = [], ...later] = ahead.map((record) => this.#unsentItemsOf(record));
    const candidates = [
      this.#pending.slice(suspects).at(-1),
      next[0],
      ...[next, ...later].map((items) => items.at(-1)),
    ];
    for (const item of new Set(candidates)) {
      if (!item || (await this.#send([item])).kind !== "delivered") continue;
      this.#vouchedThrough = item.record.seq;
      return true;
    }
    return false;
  }

  /** Returns whether the pending items have changed. */
  async #setAsideStale(): Promise<boolean> {
    const before = this.#pending.length;
    const vouched = this.#pending.filter(({ record }) => record.seq <= this.#vouchedThrough);
    const stale = await findStale(vouched, this.#newestAcceptedTime, (item) => this.#send([item]));
    if (stale) await this.#quarantine(stale.items, stale.refusal);
    return this.#pending.length < before;
  }

  async #send(items: Item[]): Promise<Verdict> {
    return this.#settle(items, await this.#courier.send(recordsOf(items)));
  }

  async #settle(items: Item[], answer: Answer): Promise<Verdict> {
    if (answer.kind === "mixed") return this.#settleEach(items, answer);
    if (answer.kind !== "delivered") return answer;
    this.noteAccepted(items.map(({ time }) => time).reduce(laterOf));
    let rejected = answer.rejected?.rejected ?? 0;
    this.#finish(items, (fate) => (rejected-- > 0 ? countLoss(fate, "rejected", 1) : fate.delivered++));
    return answer;
  }

  /** The same answer has accepted others, so what it calls bad is bad. What it puts off stays pending. */
  async #settleEach(items: Item[], answer: Mixed): Promise<Verdict> {
    const thatWere = (holds: (outcome: ItemOutcome) => boolean): Item[] =>
      items.filter((_, index) => answer.items[index] && holds(answer.items[index] as ItemOutcome));
    const delivered = thatWere(({ kind }) => kind === "delivered");
    this.#finish(delivered, (fate) => fate.delivered++);
    this.#finish(
      thatWere(({ kind }) => kind === "skipped"),
      (fate) => fate.skipped++,
    );
    const refusals = answer.items.filter((outcome) => outcome?.kind === "bad-data");
    for (const [reason, refusal] of new Map(refusals.map((each) => [each.reason, each]))) {
      await this.#quarantine(
        thatWere((each) => each.kind === "bad-data" && each.reason === reason),
        refusal,
      );
    }
    if (delivered.length > 0) this.noteAccepted(delivered.map(({ time }) => time).reduce(laterOf));
    const delay = delayIn(answer);
    if (delay) await this.#courier.hold(delay);
    return DELIVERED;
  }

  async #quarantine(items: Item[], refusal: Setback): Promise<boolean> {
    try {
      await this.#setAside(recordsOf(items), refusal, this.#courier.attempts - this.#attemptsBefore);
    } catch (error) {
      const reason = `cannot set aside what was refused: ${messageOf(error)}`;
      await this.#courier.hold({ reason, detail: describeSetback(refusal) }, LEAST_HOLD_MS);
      return false;
    }
    this.#hasCredit = false;
    this.#streak += items.length;
    this.#finish(items, (fate) => fate.quarantined++);
    return true;
  }

  #finish(items: Item[], count: (fate: Tally) => void): void {
    for (const { record, index } of items) {
      const unfinished = this.#unfinishedOf(record) ?? { items: record.items, done: new Set(), fate: emptyTally() };
      this.#unfinished.set(record.seq, unfinished);
      unfinished.done.add(index);
      count(unfinished.fate);
    }
    const finished = new Set(items);
    this.#pending = this.#pending.filter((item) => !finished.has(item));
    this.#confirmFinished();
  }

  #confirmFinished(): void {
    const waiting = this.#pending[0]?.record;
    for (const record of this.#records.splice(0, waiting ? this.#records.indexOf(waiting) : this.#records.length)) {
      this.#source.confirm(record, this.#unfinishedOf(record)?.fate ?? emptyTally());
      this.#unfinished.delete(record.seq);
    }
  }

  #unfinishedOf({ seq, items }: StoredRecord): Unfinished | undefined {
    const unfinished = this.#unfinished.get(seq);
    return unfinished?.items === items ? unfinished : undefined;
  }

  #unsentItemsOf(record: StoredRecord): Item[] {
    const done = this.#unfinishedOf(record)?.done;
    return itemsOf(record).filter(({ index }) => !done?.has(index));
  }
}

function refusingAll(refusal: BadData): Setback {
  return { reason: `${refusal.reason} to everything that it is sent`, detail: refusal.detail };
}
