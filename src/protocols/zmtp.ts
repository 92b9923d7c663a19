// ZeroMQ's wire protocol, ZMTP 3.0 and 3.1, without security, for PUSH and PULL. libzmq would be a second native addon.
import { type ByteQueue, ByteWriter, Malformed, TooLarge } from "../system/bytes.ts";

const GREETING_BYTES = 64;
const AT = { signatureEnd: 9, major: 10, minor: 11, mechanism: 12 };
const FLAG = { more: 1, long: 2, command: 4 };
const MAX_COMMAND_BYTES = 64 * 1024;

export type Role = "PUSH" | "PULL";

export interface Frame {
  /** Undefined for a part of a message. */
  command: string | undefined;
  body: Buffer;
}

export function greeting(): Buffer {
  const bytes = Buffer.alloc(GREETING_BYTES);
  bytes.set([0xff, 0, 0, 0, 0, 0, 0, 0, 1, 0x7f, 3, 1]);
  bytes.write("NULL", AT.mechanism);
  return bytes;
}

/** Says whether the peer answers a PING, which came with 3.1. */
export function takeGreeting(queue: ByteQueue): { answersPing: boolean } | undefined {
  const start = queue.peek(Math.min(queue.length, GREETING_BYTES)) as Buffer;
  if ((start[0] ?? 0xff) !== 0xff || ((start[AT.signatureEnd] ?? 1) & 1) === 0 || (start[AT.major] ?? 3) < 3)
    throw new Malformed("this is not ZMTP 3, which libzmq speaks from version 4");
  const bytes = queue.take(GREETING_BYTES);
  if (bytes && bytes.toString("latin1", AT.mechanism, AT.mechanism + 5) !== "NULL\0")
    throw new Malformed("the peer wants PLAIN or CURVE security, which is not supported");
  return bytes && { answersPing: bytes.readUInt16BE(AT.major) > 0x0300 };
}

function frameOf(flags: number, body: Buffer): Buffer[] {
  if (body.length < 256) return [Buffer.of(flags, body.length), body];
  const head = Buffer.alloc(9).fill(flags | FLAG.long, 0, 1);
  head.writeUInt32BE(body.length, 5);
  return [head, body];
}

export const messageFrame = (body: Buffer): Buffer[] => frameOf(0, body);

function commandFrame(name: string, data: Buffer): Buffer {
  return Buffer.concat(frameOf(FLAG.command, new ByteWriter().text(name).raw(data).written()));
}

const socketType = (role: Role): string => `\x0bSocket-Type\0\0\0\x04${role}`;

export const ready = (role: Role): Buffer => commandFrame("READY", Buffer.from(socketType(role)));

/** Of the first frame after the greeting. */
export function requireReady({ command, body }: Frame, role: Role): void {
  if (command !== "READY" || !body.toString("latin1").toLowerCase().includes(socketType(role).toLowerCase()))
    throw new Malformed(`the peer is not a ${role} socket`);
}

/** A PING starts with two bytes of time to live, and the rest comes back. */
export const ping = (): Buffer => commandFrame("PING", Buffer.alloc(2));
export const pongTo = ({ body }: Frame): Buffer => commandFrame("PONG", body.subarray(2, 18));

/** Throws as soon as a frame claims more than `maxBytes`. */
export function takeFrame(queue: ByteQueue, maxBytes: number = MAX_COMMAND_BYTES): Frame | undefined {
  const flags = queue.peek(1)?.[0] ?? 0;
  if (flags > FLAG.long + FLAG.command) throw new Malformed("a frame has flags that ZMTP does not define");
  const headBytes = flags & FLAG.long ? 9 : 2;
  const head = queue.peek(headBytes);
  if (!head) return undefined;
  const size = flags & FLAG.long ? Number(head.readBigUInt64BE(1)) : head.readUInt8(1);
  if (size > maxBytes) throw new TooLarge(`a frame is over ${maxBytes} bytes`);
  const body = queue.take(headBytes + size)?.subarray(headBytes);
  if (!body || !(flags & FLAG.command)) return body && { command: undefined, body };
  const nameEnd = 1 + (body[0] ?? 0);
  return { command: body.toString("latin1", 1, nameEnd), body: body.subarray(nameEnd) };
}
