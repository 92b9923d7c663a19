import { chownSync, existsSync, statSync } from "node:fs";
import type { Config } from "../config/config.ts";
import { ask, identityOf } from "../daemon/control.ts";
import { applySendOrder, type SendOrder, type SendStatus } from "../daemon/send-requests.ts";
import { toRfc3339 } from "../event/time.ts";
import { matching, text } from "../options/values.ts";
import { repairFor } from "../query/stored-times.ts";
import { snapshotOf } from "../readers/snapshot.ts";
import { lockSpool } from "../store/spool/lock.ts";
import { positionFileOf } from "../store/state/position-file.ts";
import { nanosecondsOf } from "../system/clock.ts";
import { Failure, UsageError } from "../system/errors.ts";
import { diskFiles } from "../system/files.ts";
import { stderrLog } from "../system/log.ts";
import type { Arguments, Command } from "./command.ts";
import { print } from "./output.ts";
import { hasConditions, QUERY_FLAGS, queryFrom, searchFrom } from "./query-arguments.ts";
import { describeSend } from "./status-text.ts";

const requestId = matching(/^[^:]+:\d{1,9}$/, "a request's id, such as cloud:3");

export const send: Command = {
  name: "send",
  about: "send stored log records that a sink's `when` passed over",
  flags: {
    sink: { value: "NAME", about: "the sink to send them to" },
    ...QUERY_FLAGS,
    cancel: { value: "ID", about: "stop a request, such as cloud:3" },
    json: { about: "print the request as one JSON object" },
  },
  async run(args) {
    const order = args.has("cancel") ? cancellationFrom(args) : await requestFrom(args);
    const config = args.config();
    const answer = await ask(identityOf(config, "serve"), "send", order);
    const request = answer ?? (await applyOnDisk(order, config));
    if ("query" in order && request.incomplete)
      stderrLog.warn("part of that span is no longer stored; file.keep-delivered says how much history is kept");
    if ("query" in order && !answer) stderrLog.warn("the daemon is not running; it will send them when it starts");
    await print([args.has("json") ? JSON.stringify(request) : describeSend(request)]);
  },
};

async function requestFrom(args: Arguments): Promise<SendOrder> {
  const sink = args.get("sink", text);
  // A daemon that keeps its records in memory has no spool to look a boot up in, so one is opened only for that.
  const query = args.has("boot") ? (await searchFrom(args)).query : queryFrom(args);
  if (sink === undefined || query.since === undefined) throw new UsageError("give --sink and --since, or --cancel");
  const since = BigInt(query.since);
  if (since > nanosecondsOf(Date.now())) throw new UsageError(`--since: ${toRfc3339(since)} is still to come`);
  return { sink, query };
}

function cancellationFrom(args: Arguments): SendOrder {
  const [sink = "", number] = (args.get("cancel", requestId) as string).split(":");
  if (hasConditions(args) || (args.get("sink", text) ?? sink) !== sink)
    throw new UsageError("--cancel takes only the request's id");
  return { sink, cancel: Number(number) };
}

async function applyOnDisk(order: SendOrder, config: Config): Promise<SendStatus> {
  const { buffer, file } = config;
  if (buffer || !existsSync(file.directory)) throw new Failure("ljd serve is not running, and has no spool");
  const lock = lockSpool(diskFiles, file);
  try {
    const { readers, stream, spool } = snapshotOf(diskFiles, file, stderrLog);
    const repair = config.repairsClock ? repairFor(spool) : undefined;
    const request = applySendOrder(order, { readers, stream, config, repair, nowMs: Date.now() });
    // A file that grows is replaced, and the daemon's user must still be able to write it after root has.
    const { path } = positionFileOf(spool, order.sink);
    const { uid, gid } = statSync(path);
    await readers.save();
    if (statSync(path).uid !== uid) chownSync(path, uid, gid);
    return request;
  } finally {
    lock.release();
  }
}
