import assert from "node:assert/strict";
import { until } from "./basics.ts";
import { launch, runProgram } from "./ljd.ts";

/**
 * A mount namespace, and a network one if asked, that lasts for the test. It is inside a user namespace
 * unless we are root. `enter` is the start of a command that runs in it, and `root` shows its files from outside.
 */
export async function namespace(t, setUp, { network = false } = {}) {
  const isRoot = process.getuid() === 0;
  const kinds = ["--mount", ...(network ? ["--net"] : [])];
  const holder = launch(t, [
    "unshare",
    ...(isRoot ? [] : ["--map-root-user"]),
    ...kinds,
    "sh",
    "-ec",
    `${setUp}; echo up; exec cat`,
  ]);
  await until(() => holder.stdout || holder.child.exitCode !== null);
  assert.equal(holder.stdout, "up\n", holder.stderr);
  const { pid } = holder.child;
  const enter = ["nsenter", "--target", String(pid), ...(isRoot ? [] : ["--user", "--preserve-credentials"]), ...kinds];
  return { enter, root: `/proc/${pid}/root`, shell: (script) => runProgram([...enter, "sh", "-c", script]) };
}
