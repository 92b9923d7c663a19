import { closeSync, constants, openSync, readSync } from "node:fs";
import { defineInput, type InputContext } from "../ingest/input.ts";
import { withDefault } from "../options/schema.ts";
import { path } from "../options/values.ts";
import { readKernelRecords } from "../parsers/kmsg.ts";
import { addon } from "../system/addon.ts";
import { nanosecondsOf } from "../system/clock.ts";
import { codeOf, Failure, messageOf } from "../system/errors.ts";
import { Flag, sleep } from "../system/waiting.ts";
import { checkParser, TEXT_OPTIONS } from "./text/reader.ts";
import { type Reading, runReading } from "./text/run.ts";

const READ_BYTES = 64 * 1024;
const MAX_RECORD_BYTES = 8192;
const GATHER_MS = 50;

export const kmsg = defineInput({
  type: "kmsg",
  about: "The kernel's log, resumed by sequence within a boot. It takes root, or `CAP_SYSLOG`.",
  options: { path: withDefault(path, "/dev/kmsg", "The device."), ...TEXT_OPTIONS },
  check: checkParser,
  create(options, context) {
    try {
      const fd = openSync(options.path, constants.O_RDONLY | constants.O_NONBLOCK);
      return runReading(options, context, { resumable: true }, (reading) =>
        follow(fd, reading, context).finally(() => closeSync(fd)),
      );
    } catch (error) {
      throw new Failure(`cannot read the kernel's log: ${messageOf(error)}`);
    }
  },
});

async function follow(fd: number, reading: Reading, context: InputContext): Promise<void> {
  const { reader, stop } = reading;
  const { clock } = context.intake;
  const boot = String(clock.bootId);
  const checkpoints = reading.checkpoints();
  const saved = checkpoints.get<{ boot: string; next: number }>("position");
  const channel = reader.channel();
  const readable = new Flag();
  let next = saved?.boot === boot ? saved.next : undefined;

  while (!stop.aborted) {
    const text = readSome(fd);
    const bootedAt = nanosecondsOf(Math.max(0, clock.wallMs() - clock.uptimeMs()));
    const now = reader.now();
    const events = readKernelRecords(text, bootedAt, (message) => reader.eventOf(message, now)).filter(
      ({ position }) => position >= (next ?? 0),
    );
    for (const { position } of events) {
      context.intake.account.lost(position - (next ?? position), "the kernel's ring overwrote them");
      next = position + 1;
    }
    if (next !== undefined && events.length > 0) {
      await channel.write(events, {
        next,
        stored: (resumeAt) => checkpoints.set("position", { boot, next: resumeAt }),
      });
    }
    if (text !== "") continue;
    addon().whenReadable(fd, () => readable.raise());
    await readable.take(stop);
    await sleep(GATHER_MS, stop);
  }
  await channel.flush();
}

/** Each read gives one record. */
function readSome(fd: number): string {
  const bytes = Buffer.allocUnsafe(READ_BYTES);
  let length = 0;
  for (let read = -1; read !== 0 && length + MAX_RECORD_BYTES <= READ_BYTES; length += Math.max(0, read)) {
    try {
      read = readSync(fd, bytes, length, READ_BYTES - length, null);
    } catch (error) {
      // EPIPE says that the ring has moved on, which the next sequence number shows too.
      if (codeOf(error) !== "EPIPE" && codeOf(error) !== "EAGAIN") throw error;
      read = codeOf(error) === "EPIPE" ? -1 : 0;
    }
  }
  return bytes.toString("latin1", 0, length);
}
