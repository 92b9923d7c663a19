import type { ReaderSpec } from "../readers/readers.ts";
import { closeSink, type PreparedSink, prepareSink, signalsOf } from "./prepared-sink.ts";
import { Route } from "./route.ts";
import type { RouteConfig, RouteParts } from "./route-config.ts";
import type { Backlog } from "./source.ts";

/** Whoever keeps the backlogs: a store's readers, or a bridge's ledger. */
export interface BacklogKeeper {
  /** From now on these sinks are the configured ones. It is called while the routes of all others are stopped. */
  configure(specs: ReaderSpec[]): void;
  backlogOf(name: string): Backlog;
}

/** A change that is ready to be made. Exactly one of the two is to be called, and neither rejects. */
export interface RouteChange {
  /** Resolves to the routes that are new, which have yet to be given their sources. */
  commit(): Promise<Route[]>;
  discard(): Promise<void>;
}

/** The routes of a daemon, by name. */
export class Routes {
  readonly running = new Map<string, Route>();
  readonly #parts: RouteParts;

  constructor(parts: RouteParts) {
    this.#parts = parts;
  }

  /** Makes the sinks that are new or changed. If it throws, or the change is discarded, nothing was disturbed. */
  async prepare(configs: readonly RouteConfig[], keeper: BacklogKeeper): Promise<RouteChange> {
    const isUnchanged = ({ name, written }: RouteConfig): boolean =>
      this.running.get(name)?.prepared.config.written === written;
    const staying = configs.filter(isUnchanged).map(({ name }) => name);
    const made: PreparedSink[] = [];
    const discard = async (): Promise<void> => void (await Promise.all(made.map(closeSink)));
    try {
      for (const config of configs) if (!isUnchanged(config)) made.push(await prepareSink(config, this.#parts));
    } catch (error) {
      await discard();
      throw error;
    }
    return { commit: () => this.#commit(made, staying, keeper), discard };
  }

  async stop(): Promise<void> {
    await Promise.all([...this.running.values()].map((route) => route.stop()));
  }

  async #commit(made: PreparedSink[], staying: string[], keeper: BacklogKeeper): Promise<Route[]> {
    const leaving = [...this.running].filter(([name]) => !staying.includes(name));
    await Promise.all(leaving.map(([, route]) => route.stop()));
    for (const [name] of leaving) this.running.delete(name);
    const all = [...[...this.running.values()].map(({ prepared }) => prepared), ...made];
    keeper.configure(all.map((prepared) => ({ ...prepared.config, signals: signalsOf(prepared) })));
    for (const route of this.running.values()) route.retryNow();
    const added = made.map((prepared) => new Route(prepared, keeper.backlogOf(prepared.config.name), this.#parts));
    for (const route of added) this.running.set(route.prepared.config.name, route);
    return added;
  }
}
