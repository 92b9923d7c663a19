import type { Signal } from "../otlp/signal.ts";
import type { Sequence } from "../store/record.ts";
import { Wakeup } from "../system/waiting.ts";

/**
 * Where a lane stands among those of its route. `fatals` go before `errors`, those before `recalls`, which bring
 * their context, and those before the `usual` lanes. An `urgent` lane, such as that of the notices, neither waits nor is
 * waited for. Recalls and the usual lanes may not use the reserve.
 */
export type Rank = "urgent" | "fatals" | "errors" | "recalls" | "usual";

const LEADERS_OF: Record<Rank, Rank[]> = {
  urgent: [],
  fatals: [],
  errors: ["fatals"],
  recalls: ["fatals", "errors"],
  usual: ["fatals", "errors", "recalls"],
};

/**
 * How a lane's last try went:
 * - `unreachable`: nothing could be sent, so no other lane would fare better.
 * - `failing`: the destination did not take the logs, though it may take another signal.
 * - `refused`: the fault may lie with these very records, which must not hold up any others.
 */
export type Standing = "moving" | "unreachable" | "failing" | "refused";

/** What a lane that goes first has to do. */
export interface Lead {
  newest(): Sequence;
  confirmedThrough(): Sequence;
}

/** Makes each lane of a route wait, before each request, for the lanes that go first. */
export class Precedence {
  readonly #leaders = new Map<Rank, { lead: Lead; standing: Standing }>();
  readonly #changed = new Wakeup();

  add(rank: Rank, lead: Lead): void {
    this.#leaders.set(rank, { lead, standing: "moving" });
  }

  /** Call when a leader has moved on. */
  readonly noteProgress = (): void => this.#changed.wake();

  /** Whether the lanes behind this one have anything of its to wait for. */
  isAwaited(rank: Rank): boolean {
    const lead = this.#leaders.get(rank)?.lead;
    return lead !== undefined && lead.confirmedThrough() < lead.newest();
  }

  noteStanding(rank: Rank, standing: Standing): void {
    const leader = this.#leaders.get(rank);
    if (!leader || leader.standing === standing) return;
    leader.standing = standing;
    this.#changed.wake();
  }

  /**
   * Waits only for what is stored when it is called, or when an outage ends. Otherwise a steady flow of errors would
   * starve the other lanes, however fast the link.
   */
  async waitForTurn(rank: Rank, signal: Signal, stop: AbortSignal): Promise<void> {
    // Recalls may be waiting for errors that the destination refuses, which is no reason to hold another signal.
    const ranks = LEADERS_OF[rank].filter((each) => each !== "recalls" || signal === "logs");
    const leaders = ranks.flatMap((each) => this.#leaders.get(each) ?? []);
    const holdsUp = (standing: Standing): boolean =>
      standing !== "refused" && (standing !== "failing" || signal === "logs");
    for (let due = leaders[0]?.lead.newest() ?? 0n; !stop.aborted; ) {
      const ahead = leaders.filter(({ lead, standing }) => holdsUp(standing) && lead.confirmedThrough() < due);
      if (!ahead[0]) return;
      const wasStuck = ahead.some(({ standing }) => standing !== "moving");
      await this.#changed.wait(stop);
      if (wasStuck) due = ahead[0].lead.newest();
    }
  }
}
