import type { Store } from "../store/store.ts";
import type { Clock } from "../system/clock.ts";
import type { Log } from "../system/log.ts";
import type { Filters } from "./filters.ts";
import { Gate } from "./gate.ts";
import { Intake } from "./intake.ts";
import type { Limits } from "./limits.ts";
import { OverloadReport, RateLimit } from "./overload.ts";

export interface AdmissionOptions {
  limits: Limits;
  maxInflightBytes: number;
  /** Attributes for every resource that lacks them. */
  resource: Map<string, string>;
}

/** What all inputs share on their way into the store. */
export class Admission {
  readonly #options: AdmissionOptions;
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #print: (line: string) => void;
  readonly #gate: Gate;
  readonly #rate: RateLimit;
  readonly #report: OverloadReport;

  constructor(options: AdmissionOptions, store: Store, clock: Clock, print: (line: string) => void) {
    this.#options = options;
    this.#store = store;
    this.#clock = clock;
    this.#print = print;
    this.#gate = new Gate(options.maxInflightBytes);
    this.#rate = new RateLimit(options.limits.maxBatchesPerSecond);
    this.#report = new OverloadReport(options.limits.overloadReportMs, print);
  }

  /** An input that sets its own rate or report interval is counted apart from the others. */
  intakeFor(name: string, own: Partial<Limits>, filters: Filters, log: Log): Intake {
    const given = Object.entries(own).filter(([, value]) => value !== undefined);
    return new Intake({
      name,
      log,
      filters,
      limits: { ...this.#options.limits, ...Object.fromEntries(given) },
      resource: this.#options.resource,
      store: this.#store,
      clock: this.#clock,
      gate: this.#gate,
      rate: own.maxBatchesPerSecond === undefined ? this.#rate : new RateLimit(own.maxBatchesPerSecond),
      report: own.overloadReportMs === undefined ? this.#report : new OverloadReport(own.overloadReportMs, this.#print),
    });
  }
}
