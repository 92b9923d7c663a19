import { itemCount, type NewRecord } from "../store/record.ts";
import type { Intake } from "./intake.ts";

/** What inputs held when they stopped on a full store. After a reload it goes on waiting for room, until the daemon stops. */
export class Leftovers {
  readonly #stop = new AbortController();
  #storing = Promise.resolve();

  keep(records: NewRecord[], intake: Intake): void {
    const copies = records.map((record) => ({ ...record, payload: Buffer.from(record.payload) }));
    this.#storing = this.#storing.then(async () => {
      const unstored = await intake.feed(copies, "never", this.#stop.signal);
      intake.account.lost(itemCount(unstored), "the store had no room when the daemon stopped");
    });
  }

  async close(): Promise<void> {
    this.#stop.abort();
    await this.#storing;
  }
}
