import { nextTurn, Wakeup } from "../system/waiting.ts";
import { countFitting, type NewRecord } from "./record.ts";

/** The longest that a group waits for the senders who were in the one before. A lone sender never waits. */
const LINGER_MS = 2;

interface Waiter {
  resolve(): void;
  reject(error: unknown): void;
}

/** Gathers concurrent senders' records into one commit, so that they share its sync. */
export class GroupCommit {
  readonly #commit: (records: NewRecord[]) => Promise<void>;
  readonly #maxBytes: number;
  readonly #records: NewRecord[] = [];
  readonly #waiters: Waiter[] = [];
  readonly #gathered = new Wakeup();
  #timer: NodeJS.Timeout | undefined;
  #draining: Promise<void> | undefined;
  /** How many were last seen at once. Left alone they settle into two groups that take turns, at twice the syncs. */
  #senders = 1;

  constructor(commit: (records: NewRecord[]) => Promise<void>, maxBytes: number) {
    this.#commit = commit;
    this.#maxBytes = maxBytes;
  }

  add(record: NewRecord): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#records.push(record);
      this.#waiters.push({ resolve, reject });
      if (this.#records.length >= this.#senders) this.#gathered.wake();
      this.#draining ??= this.#drain();
    });
  }

  async idle(): Promise<void> {
    await this.#draining;
  }

  #linger(): Promise<void> {
    this.#timer?.refresh();
    this.#timer ??= setTimeout(() => this.#gathered.wake(), LINGER_MS);
    return this.#gathered.wait();
  }

  async #drain(): Promise<void> {
    do {
      const isFull = countFitting(this.#records, this.#maxBytes) < this.#records.length;
      if (this.#records.length < this.#senders && !isFull) await this.#linger();
      // Requests that are already readable join too.
      await nextTurn();
      const count = countFitting(this.#records, this.#maxBytes);
      const waiters = this.#waiters.splice(0, count);
      try {
        await this.#commit(this.#records.splice(0, count));
        for (const waiter of waiters) waiter.resolve();
      } catch (error) {
        for (const waiter of waiters) waiter.reject(error);
      }
      this.#senders = count + this.#records.length;
    } while (this.#records.length > 0);
    this.#draining = undefined;
  }
}
