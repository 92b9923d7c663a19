import { sleep } from "../system/waiting.ts";
import type { Destination } from "./destination.ts";

/** During a pause, what could end it early is checked this often. */
const NEWS_POLL_MS = 1000;

export interface Pausing {
  leastMs?: number;
  /** Polled during the pause, which ends once it gives true. */
  hasNews?(): Promise<boolean>;
  pollMs?: number;
}

/** The wait between two tries. It ends early if another lane gets through, the credentials change, or there is news. */
export class RetryPause {
  readonly #destination: Destination;
  #credentialsVersion: string | undefined;

  constructor(destination: Destination) {
    this.#destination = destination;
  }

  /** Throws when the lane is told to stop. */
  async wait(milliseconds: number, { hasNews, pollMs = NEWS_POLL_MS }: Pausing): Promise<void> {
    const { backoffs, stop, credentialsVersion } = this.#destination;
    const over = new AbortController();
    const poll = async (): Promise<void> => {
      this.#credentialsVersion ??= credentialsVersion?.();
      do await sleep(pollMs, over.signal);
      while (!over.signal.aborted && credentialsVersion?.() === this.#credentialsVersion && !(await hasNews?.()));
      this.#credentialsVersion = credentialsVersion?.();
      over.abort();
    };
    const polling = (hasNews || credentialsVersion) && poll();
    const end = (): void => over.abort();
    stop.addEventListener("abort", end);
    await backoffs.wait(over.signal, milliseconds);
    stop.removeEventListener("abort", end);
    end();
    await polling;
    stop.throwIfAborted();
  }
}
