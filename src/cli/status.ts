import { existsSync } from "node:fs";
import type { Config } from "../config/config.ts";
import { ask, identityOf } from "../daemon/control.ts";
import { type Status, statusOf } from "../daemon/status.ts";
import { snapshotOf } from "../store/snapshot.ts";
import { Failure } from "../system/errors.ts";
import { diskFiles } from "../system/files.ts";
import { stderrLog } from "../system/log.ts";
import type { Command } from "./command.ts";
import { print } from "./output.ts";
import { describeStatus } from "./status-text.ts";

export const status: Command = {
  name: "status",
  about: "say whether records are getting out, and what became of each",
  flags: { json: { about: "as one JSON object" } },
  async run(args) {
    const config = args.config();
    const found = (await ask(identityOf(config, "serve"), "status")) ?? statusOnDisk(config);
    await print(args.has("json") ? [JSON.stringify(found)] : describeStatus(found));
  },
};

function statusOnDisk(config: Config): Status {
  const { buffer, file, sinks, replay } = config;
  if (buffer) throw new Failure("ljd serve is not running with this configuration, and it has no spool to read");
  if (!existsSync(file.directory))
    throw new Failure(`ljd is not running, and has made no spool in ${file.directory} yet`);
  const snapshot = snapshotOf(diskFiles, file, stderrLog);
  const positions = snapshot.positionsWith(
    sinks.map(({ name }) => name),
    replay?.drain === true,
  );
  return statusOf({ ...snapshot, positions }, config);
}
