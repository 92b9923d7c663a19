import { setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import { SMALL_BYTES, type Ticket } from "../ingest/gate.ts";
import type { Input, InputContext } from "../ingest/input.ts";
import { peerOf } from "../system/address.ts";
import { codeOf, messageOf } from "../system/errors.ts";
import { FrameReader } from "../system/frame-reader.ts";
import { Listener, type ListenOn } from "../system/listener.ts";
import { atMost, Places, sleep } from "../system/waiting.ts";

const SPARE_CONNECTIONS = 1024;

/** On shutdown we read on until the senders have been quiet this long, since they cannot know what we missed. */
const QUIET_MS = 50;
const GRACE_MS = 1000;

/** A message that has grown past this is far more than its place stands for, so only one goes on at a time. */
const HUGE_BYTES = 4 * 1024 * 1024;

/** What an input makes of one connection. A throw closes the connection, and is logged. */
export interface StreamSession {
  /** Resolves when it is ready for more. After `stop` it must not wait for room. */
  push(bytes: Buffer, stop: AbortSignal): Promise<void>;
  /** Bytes of a message that is not whole yet. */
  unfinishedBytes(): number;
  /** Called once, however the connection ended. */
  end(stop: AbortSignal): Promise<void>;
}

/** A listener whose clients just send. They cannot be refused, so they are read no faster than they can be stored. */
export class StreamServer implements Input {
  readonly #context: InputContext;
  readonly #begin: (socket: Socket) => StreamSession;
  readonly #stop = new AbortController();
  readonly #connections = new Set<Promise<void>>();
  readonly #huge = new Places(1);
  #listener: Listener | undefined;
  #chunks = 0;
  #busy = 0;

  constructor(context: InputContext, begin: (socket: Socket) => StreamSession) {
    this.#context = context;
    this.#begin = begin;
    setMaxListeners(0, this.#stop.signal);
  }

  async listen(on: ListenOn): Promise<this> {
    const { intake, log } = this.#context;
    const maxConnections = intake.limits.maxClients + SPARE_CONNECTIONS;
    this.#listener = await Listener.open({ ...on, maxConnections, log }, (socket) => {
      const served = this.#serve(socket).finally(() => this.#connections.delete(served));
      this.#connections.add(served);
    });
    return this;
  }

  async stop(): Promise<void> {
    this.#stop.abort();
    const untilQuiet = async (): Promise<void> => {
      for (let seen = -1; seen !== this.#chunks || this.#busy > 0; await sleep(QUIET_MS)) seen = this.#chunks;
    };
    await atMost(GRACE_MS, untilQuiet());
    this.#listener?.close();
    await Promise.all(this.#connections);
  }

  async #serve(socket: Socket): Promise<void> {
    const peer = peerOf(socket);
    let session: StreamSession | undefined;
    let failure: unknown;
    try {
      session = this.#begin(socket);
      await this.#read(socket, session);
    } catch (error) {
      if (codeOf(error) !== "ECONNRESET") failure = error;
    }
    socket.destroy();
    await session?.end(this.#stop.signal).catch((error) => {
      failure ??= error;
    });
    if (!failure) return;
    this.#context.intake.account.refused(1);
    this.#context.log.warn(`closed ${peer}: ${messageOf(failure)}`);
  }

  async #read(socket: Socket, session: StreamSession): Promise<void> {
    const { intake } = this.#context;
    const reader = new FrameReader(socket);
    let ticket: Ticket | undefined;
    let isHuge = false;
    try {
      for (let bytes = await reader.chunk(); bytes; bytes = await reader.chunk()) {
        this.#listener?.noteActivity(socket);
        this.#chunks++;
        this.#busy++;
        ticket ??= await intake.enterPatiently(session.unfinishedBytes() > SMALL_BYTES ? intake.maxBytes : SMALL_BYTES);
        ticket.onStall = undefined;
        await session.push(bytes, this.#stop.signal).finally(() => this.#busy--);
        if (isHuge !== session.unfinishedBytes() > HUGE_BYTES) await (isHuge ? this.#huge.leave() : this.#huge.enter());
        isHuge = session.unfinishedBytes() > HUGE_BYTES;
        // A small part of a message may be held without a place; a large one keeps the place that it waited for.
        if (session.unfinishedBytes() > SMALL_BYTES && ticket.bytes > SMALL_BYTES) {
          ticket.silentSweeps = 0;
          ticket.onStall = (refusal) => socket.destroy(refusal);
        } else {
          intake.leave(ticket);
          ticket = undefined;
        }
      }
    } finally {
      if (isHuge) this.#huge.leave();
      intake.leave(ticket);
    }
  }
}
