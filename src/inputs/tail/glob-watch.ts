import { type FSWatcher, readdirSync, watch } from "node:fs";
import { join, resolve } from "node:path";
import picomatch from "picomatch/posix.js";
import { inodeOf, statOf } from "./candidates.ts";

const MAX_DEPTH = 32;

type Step = string | RegExp;

function stepsOf(pattern: string): Step[] {
  const parts = resolve(pattern).split("/").slice(1);
  if (parts.at(-1) === "**") parts.push("*");
  return parts.map((part) =>
    part !== "**" && /[*?[{]/.test(part) ? picomatch.makeRe(part, { noextglob: true, nonegate: true }) : part,
  );
}

export function globMatcher(patterns: string[]): (path: string) => boolean {
  const matchers = patterns.map((pattern) =>
    picomatch(pattern.includes("/") ? resolve(pattern) : `**/${pattern}`, { dot: true }),
  );
  return (path) => matchers.some((matches) => matches(resolve(path)));
}

function entriesOf(directory: string) {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
}

function identityOf(directory: string): string | undefined {
  const stats = statOf(directory);
  return stats?.isDirectory() ? `${inodeOf(stats)}:${stats.birthtimeNs}` : undefined;
}

/** Finds the paths that match, and watches every directory in which another could appear. */
export class GlobWatch {
  /** The kernel refused a watch, so changes can be found only by looking. */
  isBlind = false;
  readonly #patterns: Step[][];
  readonly #changed: () => void;
  #watchers = new Map<string, FSWatcher>();

  constructor(patterns: string[], changed: () => void) {
    this.#patterns = patterns.map(stepsOf);
    this.#changed = changed;
  }

  /** A path that is given literally is listed whether or not it exists. */
  scan(): Set<string> {
    const found = new Set<string>();
    const watchers = new Map<string, FSWatcher>();
    const walk = (directory: string, [step, ...rest]: Step[], depth: number): void => {
      if (step === undefined) return void found.add(directory);
      const identity = identityOf(directory);
      if (identity === undefined || depth > MAX_DEPTH) return;
      // Of the plain directories on the way, only the last matters while the next exists.
      const isOnTheWay =
        typeof step === "string" && step !== "**" && rest.length > 0 && identityOf(join(directory, step)) !== undefined;
      // Before the listing, so that nothing can appear unseen between the two.
      if (!isOnTheWay && !watchers.has(identity)) this.#watch(directory, identity, watchers);
      if (typeof step === "string" && step !== "**") return walk(join(directory, step), rest, depth + 1);
      if (step === "**") walk(directory, rest, depth);
      for (const entry of entriesOf(directory)) {
        if (step === "**" ? entry.isDirectory() : step.test(entry.name))
          walk(join(directory, entry.name), step === "**" ? [step, ...rest] : rest, depth + 1);
      }
    };
    this.isBlind = false;
    for (const steps of this.#patterns) walk("/", steps, 0);
    for (const [identity, watcher] of this.#watchers) if (!watchers.has(identity)) watcher.close();
    this.#watchers = watchers;
    return found;
  }

  close(): void {
    for (const watcher of this.#watchers.values()) watcher.close();
  }

  #watch(directory: string, identity: string, watchers: Map<string, FSWatcher>): void {
    try {
      const onEvent = (kind: string): void => void (kind === "rename" && this.#changed());
      watchers.set(identity, this.#watchers.get(identity) ?? watch(directory, onEvent).on("error", this.#changed));
    } catch {
      this.isBlind = true;
    }
  }
}
