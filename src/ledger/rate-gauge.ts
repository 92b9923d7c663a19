import { monotonicMs } from "../system/clock.ts";

const WINDOW_MS = 10 * 60_000;

/** How fast a count has grown over the last ten to twenty minutes. It needs no timer. */
export class RateGauge {
  #total = 0;
  #older = { total: 0, at: monotonicMs() };
  #newer = this.#older;

  get perSecond(): number {
    this.#turn();
    return ((this.#total - this.#older.total) * 1000) / Math.max(1000, monotonicMs() - this.#older.at);
  }

  add(count: number): void {
    this.#turn();
    this.#total += count;
  }

  #turn(): void {
    const at = monotonicMs();
    if (at - this.#newer.at >= WINDOW_MS) [this.#older, this.#newer] = [this.#newer, { total: this.#total, at }];
  }
}
