import { runUntilSignalled } from "../daemon/lifetime.ts";
import { startServing } from "../daemon/serve.ts";
import { systemClock } from "../system/clock.ts";
import { diskFiles } from "../system/files.ts";
import { stderrLog } from "../system/log.ts";
import type { Command } from "./command.ts";

export const serve: Command = {
  name: "serve",
  about: "run the daemon (the default)",
  async run(args) {
    const config = args.config();
    await runUntilSignalled(
      () => startServing(config, { files: diskFiles, clock: systemClock(), log: stderrLog }),
      stderrLog,
    );
  },
};
