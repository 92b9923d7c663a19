import { join } from "node:path";
import { freeAddress, scratch } from "./basics.ts";
import { relay, startDaemon, writeConfig } from "./ljd.ts";
import { logs } from "./otlp.ts";

/** A relay with a replay listener, on either store. */
export function appliance(t, keys = {}) {
  const replay = freeAddress();
  const made = relay(t, { "replay.listen": replay, ...keys });
  return { ...made, replay, storeLines: (lines) => made.store(...lines.map((line) => logs(line))) };
}

export function bridge(t, upstream, collectors, keys = {}) {
  const directory = scratch();
  const stateFile = join(directory, "state/bridge");
  const base = {
    "upstream.replay": upstream,
    "upstream.state-file": stateFile,
    "upstream.retry-ms": 100,
    "collector.url": [collectors].flat().map((each) => each.url ?? each),
    "file.path": directory,
  };
  const config = writeConfig({ ...base, ...keys }, directory);
  return { config, stateFile, start: (...args) => startDaemon(t, config, { args: ["bridge", ...args] }) };
}
