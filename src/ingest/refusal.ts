export type RefusalKind =
  /** The sender's fault: sending it again would not help. */
  | "malformed"
  | "too-large"
  | "stalled"
  /** Ours: the sender should try again later. */
  | "rate-limited"
  | "unavailable";

export const RETRY_AFTER_MS = 1000;

/** Nothing of the request was stored. The message, which the sender may see, names the cause. */
export class Refusal extends Error {
  readonly kind: RefusalKind;
  /** What could not be read counts as one. */
  readonly items: number;

  constructor(kind: RefusalKind, message: string, items = 1) {
    super(message);
    this.kind = kind;
    this.items = items;
  }

  get isRetryable(): boolean {
    return this.kind === "rate-limited" || this.kind === "unavailable";
  }
}
