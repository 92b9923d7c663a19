import { once } from "node:events";
import { connect as connectSocket, type Socket } from "node:net";
import { addon } from "./addon.ts";
import { type Address, formatAddress, UNIX } from "./address.ts";
import { codeOf, messageOf } from "./errors.ts";
import { type HttpProxy, tunnel } from "./proxy.ts";
import { explainTls, type TlsClient } from "./tls.ts";
import type { Traffic } from "./traffic.ts";

export interface Endpoint extends Address {
  tls?: TlsClient;
  proxy?: HttpProxy;
  traffic?: Traffic;
  /** Time without progress, for connecting and for each exchange. 0 for no limit on an exchange. */
  timeoutMs: number;
}

/** Nothing moved for too long. */
export class Stalled extends Error {}

const DEFAULT_CONNECT_TIMEOUT_MS = 10_000;
const KEEP_ALIVE_MS = 60_000;

/** Node's own 250 ms would give up on every address but the last, on a link with a long round trip. */
const TIME_FOR_EACH_ADDRESS_MS = 3000;

export interface Connecting {
  /** Offered in the TLS handshake. */
  protocol?: string;
  keepAliveMs?: number;
}

/** The caller must listen for the socket's errors at once. */
export async function connect(
  endpoint: Endpoint,
  stop: AbortSignal,
  { protocol, keepAliveMs = KEEP_ALIVE_MS }: Connecting = {},
): Promise<Socket> {
  const { tls, proxy, traffic, timeoutMs } = endpoint;
  const { host, port } = proxy ?? endpoint;
  const options = { host, port, noDelay: true, autoSelectFamilyAttemptTimeout: TIME_FOR_EACH_ADDRESS_MS };
  let socket = port === UNIX ? connectSocket(host) : connectSocket(options).setKeepAlive(true, keepAliveMs);
  const timer = setTimeout(
    () => socket.destroy(new Error("timed out connecting")),
    timeoutMs || DEFAULT_CONNECT_TIMEOUT_MS,
  );
  const giveUp = (): void => void socket.destroy(stop.reason);
  stop.addEventListener("abort", giveUp);
  traffic?.watch(socket);
  try {
    await once(socket, "connect", { signal: stop }).catch((error) => {
      throw proxy ? new Error(`the proxy ${formatAddress(proxy)}: ${explainNetwork(error)}`) : error;
    });
    if (proxy) await tunnel(socket, proxy, endpoint);
    if (tls) {
      socket = tls.secure(socket, endpoint.host, protocol);
      await once(socket, "secureConnect", { signal: stop });
    }
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
    stop.removeEventListener("abort", giveUp);
  }
}

const EXPLANATIONS: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  ENOENT: "no such socket",
  ECONNRESET: "connection reset",
  EPIPE: "connection reset",
  ENOTFOUND: "the name does not resolve",
  EAI_AGAIN: "the name does not resolve",
  ENETUNREACH: "no route to it",
  EHOSTUNREACH: "no route to it",
  ETIMEDOUT: "connection timed out",
};

/** Plain words that stay the same from one attempt to the next. */
export function explainNetwork(error: unknown): string {
  return explainTls(error) ?? EXPLANATIONS[codeOf(error) ?? ""] ?? messageOf(error);
}

/** What the kernel has taken and the peer has yet to acknowledge, or on a Unix socket, to read. */
export function unacknowledgedBytes(socket: Socket): number {
  return addon().unacknowledgedBytes((socket as { _handle?: { fd: number } })._handle?.fd ?? -1);
}

const CHECKS = 4;

/**
 * Times out an exchange that stops moving, however long it takes while it moves.
 * The kernel takes a whole request at once and then sends it slowly, so its queue is watched too.
 */
export class ProgressWatch {
  readonly #timer: NodeJS.Timeout | undefined;
  #idleChecks = 0;
  #queued = 0;

  constructor(socket: Socket, timeoutMs: number, stalled: (error: Stalled) => void) {
    if (timeoutMs === 0) return;
    this.#timer = setInterval(() => {
      const queued = unacknowledgedBytes(socket);
      this.#idleChecks = queued === this.#queued ? this.#idleChecks + 1 : 0;
      this.#queued = queued;
      if (this.#idleChecks >= CHECKS) stalled(new Stalled(`no progress for ${timeoutMs} ms`));
    }, timeoutMs / CHECKS);
  }

  moved(): void {
    this.#idleChecks = 0;
    this.#timer?.refresh();
  }

  end(): void {
    clearInterval(this.#timer);
  }
}
