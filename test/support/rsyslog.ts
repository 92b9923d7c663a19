import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch, until } from "./basics.ts";
import { launch } from "./ljd.ts";

/** A real rsyslogd with these rules. It takes messages on a socket of its own, never the system's. */
export async function rsyslog(t, rules) {
  const directory = scratch();
  const socket = join(directory, "log");
  const inputs = `module(load="imuxsock" SysSock.Use="off")\ninput(type="imuxsock" Socket="${socket}")`;
  writeFileSync(
    join(directory, "conf"),
    `global(workDirectory="${directory}" localHostname="relay7")\n${inputs}\n${rules}\n`,
  );
  const running = launch(t, ["/usr/sbin/rsyslogd", "-n", "-f", join(directory, "conf"), "-i", join(directory, "pid")]);
  await until(
    () => existsSync(socket),
    () => `rsyslogd: ${running.stderr}`,
  );
  return Object.assign(running, { socket });
}
