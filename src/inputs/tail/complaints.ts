import { codeOf, messageOf } from "../../system/errors.ts";
import type { Log } from "../../system/log.ts";

/** The paths that cannot be read, each logged once until it can be again. */
export class Complaints {
  readonly #paths = new Set<string>();
  readonly #log: Log;
  readonly #added: () => void;

  constructor(log: Log, added: () => void) {
    this.#log = log;
    this.#added = added;
  }

  get areOpen(): boolean {
    return this.#paths.size > 0;
  }

  /** Undefined if the action fails. */
  attempt<T>(path: string, action: () => T): T | undefined {
    try {
      const result = action();
      this.#paths.delete(path);
      return result;
    } catch (error) {
      this.add(path, error);
      return undefined;
    }
  }

  add(path: string, error: unknown): void {
    if (codeOf(error) === "ENOENT" || this.#paths.has(path)) return;
    this.#paths.add(path);
    this.#log.warn(`cannot read ${path}: ${codeOf(error) === "EACCES" ? "permission denied" : messageOf(error)}`);
    this.#added();
  }
}
