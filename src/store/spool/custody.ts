import type { LedgerFile } from "../state/ledger-file.ts";
import type { StreamState } from "../state/stream-state.ts";
import { type Lock, lockSpool } from "./lock.ts";
import type { SpoolParts } from "./parts.ts";
import type { Retention } from "./retention.ts";

interface CustodyParts extends SpoolParts {
  stream: StreamState;
  ledger: LedgerFile;
  retention: Retention;
  closeOpenSegment(): void;
  saveHead(): Promise<void>;
}

/** Holds the spool's lock, and puts it and the state files back if another program deletes or replaces them. */
export class Custody {
  readonly #parts: CustodyParts;
  #lock: Lock;

  constructor(parts: CustodyParts, lock: Lock) {
    this.#parts = parts;
    this.#lock = lock;
  }

  get hasLostLock(): boolean {
    return !this.#lock.isIntact();
  }

  /**
   * The state in memory is right, so it is saved again. Readers count any segments that are gone as lost. The caller
   * must keep others from writing meanwhile.
   */
  async restoreFiles(): Promise<void> {
    const { spool, space, options, log, holders, stream, ledger, retention, closeOpenSegment, saveHead } = this.#parts;
    const { hasLostLock } = this;
    const wasDisturbed = await retention.withLock(async () => {
      // Each check also marks its files to be written anew, so none may be skipped.
      const checks = [await stream.checkFiles(), ledger.checkFile(), holders().checkFiles()];
      if (!hasLostLock && !checks.includes(true)) return false;
      closeOpenSegment();
      spool.refresh();
      space.recountAll();
      return true;
    });
    if (!wasDisturbed) return;
    if (hasLostLock) {
      const held = lockSpool(spool.files, options);
      this.#lock.release();
      this.#lock = held;
    }
    log.warn(`another program deleted or replaced files in ${options.directory}; saving the spool's state again`);
    await saveHead();
    space.recountAll();
    await retention.saveAndTrim();
  }

  release(): void {
    this.#lock.release();
  }
}
