import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOST, portOf } from "../../test/support/basics.ts";
import type { Contender } from "./contender.ts";

/** Its queue is in memory, and spills to disk only when that fills. It has no OTLP output, so it forwards syslog. */
export const rsyslog: Contender = {
  name: "rsyslog",
  program: "/usr/sbin/rsyslogd",
  prepare(input, { directory, listen, lineDestination }) {
    if (input !== "syslog-tcp") return undefined;
    const queue = 'queue.type="LinkedList" queue.filename="forward" queue.size="100000" action.resumeRetryCount="-1"';
    const rules = [
      `global(workDirectory="${directory}")`,
      'module(load="imtcp")',
      `input(type="imtcp" address="${HOST}" port="${portOf(listen)}")`,
      `if $inputname == "imtcp" then action(type="omfwd" target="${HOST}" port="${portOf(lineDestination)}" protocol="tcp" ${queue})`,
    ];
    const path = join(directory, "rsyslog.conf");
    writeFileSync(path, `${rules.join("\n")}\n`);
    return ["-n", "-f", path, "-i", join(directory, "pid")];
  },
};
