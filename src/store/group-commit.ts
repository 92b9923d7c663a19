import { nextTurn } from "../system/waiting.ts";
import { countFitting, type NewRecord } from "./record.ts";

interface Waiter {
  resolve(): void;
  reject(error: unknown): void;
}

/** Gathers the records that arrive while one commit is under way into the next, so that they share its sync. */
export class GroupCommit {
  readonly #commit: (records: NewRecord[]) => Promise<void>;
  readonly #maxBytes: number;
  readonly #records: NewRecord[] = [];
  readonly #waiters: Waiter[] = [];
  #draining: Promise<void> | undefined;

  constructor(commit: (records: NewRecord[]) => Promise<void>, maxBytes: number) {
    this.#commit = commit;
    this.#maxBytes = maxBytes;
  }

  add(record: NewRecord): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#records.push(record);
      this.#waiters.push({ resolve, reject });
      this.#draining ??= this.#drain();
    });
  }

  async idle(): Promise<void> {
    await this.#draining;
  }

  async #drain(): Promise<void> {
    do {
      // Requests that are already readable join this group.
      await nextTurn();
      const count = countFitting(this.#records, this.#maxBytes);
      const waiters = this.#waiters.splice(0, count);
      try {
        await this.#commit(this.#records.splice(0, count));
        for (const waiter of waiters) waiter.resolve();
      } catch (error) {
        for (const waiter of waiters) waiter.reject(error);
      }
    } while (this.#records.length > 0);
    this.#draining = undefined;
  }
}
