import type { Socket } from "node:net";
import { SIGNALS } from "../otlp/signal.ts";
import { DRAIN, type Position } from "../store/position.ts";
import type { Store } from "../store/store.ts";
import { type Address, peerOf } from "../system/address.ts";
import { explainNetwork } from "../system/connect.ts";
import { codeOf } from "../system/errors.ts";
import { Listener } from "../system/listener.ts";
import { type Log, Trouble } from "../system/log.ts";
import type { ServerTls } from "../system/tls.ts";
import { ServedClient, type Serving } from "./served-client.ts";

/** Room for TLS handshakes that are under way. */
const SPARE_CONNECTIONS = 64;

export interface ReplayOptions extends Serving {
  address: Address;
  tls: ServerTls | undefined;
  maxClients: number;
  drain: boolean;
}

/** Serves the store's records to bridges. */
export class ReplayListener {
  readonly #options: ReplayOptions;
  readonly #store: Store;
  readonly #log: Log;
  readonly #refusals: Trouble;
  #drain: Position | undefined;
  #listener: Listener | undefined;
  #clients = 0;
  #isDraining = false;

  /** With `drain`, records wait for a draining client from this moment on. */
  static async open(options: ReplayOptions, store: Store, log: Log): Promise<ReplayListener> {
    const replay = new ReplayListener(options, store, log);
    const { address, tls, maxClients } = options;
    const listening = { address, tls, maxConnections: maxClients + SPARE_CONNECTIONS, log };
    replay.#listener = await Listener.open(listening, (socket) => void replay.#serve(socket));
    replay.#drain = options.drain ? store.addReader(DRAIN, SIGNALS) : undefined;
    return replay;
  }

  private constructor(options: ReplayOptions, store: Store, log: Log) {
    this.#options = options;
    this.#store = store;
    this.#log = log;
    this.#refusals = new Trouble(log);
  }

  async stop(): Promise<void> {
    this.#listener?.close();
  }

  async #serve(socket: Socket): Promise<void> {
    const peer = peerOf(socket);
    const refuse = (why: string): void => this.#refusals.report(why, `refused ${peer}: ${why}`);
    const client = new ServedClient(socket, this.#store, this.#options);
    try {
      if (++this.#clients > this.#options.maxClients) return refuse("replay.max-clients is reached");
      this.#listener?.protect(socket);
      const request = await client.greet();
      if (!request?.drain) return request && (await client.send(request.after));
      if (!this.#drain) return refuse("it asked to drain, and replay.drain is false");
      if (this.#isDraining) return refuse("it asked to drain, and another client is draining");
      this.#isDraining = true;
      await client.send(request.after, this.#drain).finally(() => {
        this.#isDraining = false;
      });
    } catch (error) {
      const hasLeft = codeOf(error) === "ECONNRESET" || codeOf(error) === "EPIPE";
      if (!hasLeft) this.#log.warn(`closed ${peer}: ${explainNetwork(error)}`);
    } finally {
      this.#clients--;
      socket.destroy();
    }
  }
}
