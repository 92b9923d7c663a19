import { LJD, writeConfig } from "../../test/support/ljd.ts";
import type { Contender } from "./contender.ts";

/** Every setting is the default, so each record is synced before it is acknowledged. */
export const logjet: Contender = {
  name: "logjet",
  program: LJD[0],
  prepare(input, { directory, spool, listen, destination }) {
    const keys = { "file.path": spool, inputs: [{ type: input, listen }], sinks: [{ type: "otlp", url: destination }] };
    return [...LJD.slice(1), "-c", writeConfig(keys, directory)];
  },
};
