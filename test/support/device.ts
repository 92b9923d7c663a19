// A directory run as a device's root. It has its own users, processes, mounts and network, and needs root and Linux 6.7.
import assert from "node:assert/strict";
import { chmodSync, copyFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ARCHITECTURES, isNative } from "../../cross/architectures.ts";
import { scratch, until } from "./basics.ts";
import { launch, outputOf, runProgram } from "./ljd.ts";
import { logs } from "./otlp.ts";

const ELF_MACHINES = { armv7: "\\x28", arm64: "\\xb7", x64: "\\x3e" };

/** `F` opens the emulator now, so that it need not be in the root. */
const emulatorRule = ({ name, qemu }) => `:${name}:M:18:${ELF_MACHINES[name]}\\x00::/usr/bin/qemu-${qemu}-static:F`;

/** Mounted in the user namespace, binfmt_misc is that namespace's own, and the host's stays as it is. */
function emulation(architecture) {
  const rules = scratch();
  return `mount -t binfmt_misc none ${rules}; printf %s '${emulatorRule(architecture)}' >${rules}/register`;
}

const KERNEL_MOUNTS = `
  mount -t proc proc proc
  mount -t tmpfs -o mode=755,noexec tmpfs dev
  for node in null zero random urandom; do touch dev/$node; mount --bind /dev/$node dev/$node; done
  mkdir dev/shm`;

/** Mounts for `device`, which leave `data` as the only place that can hold a program. */
export const lockedDown = (data, mountPoint) => `
  for place in tmp var/tmp dev/shm run; do mount -t tmpfs -o noexec tmpfs $place; done
  mount --bind ${data} .${mountPoint}
  mount -o remount,bind,ro .`;

/** `mounts` is a script that runs in `root` before anything else does. */
export async function device(t, root, architecture, mounts = "") {
  chmodSync(root, 0o755);
  const setUp = [
    isNative(architecture) ? "" : emulation(architecture),
    `mount --bind ${root} ${root}; cd ${root}`,
    KERNEL_MOUNTS,
    mounts,
    "ip link set lo up; echo up; exec cat",
  ].join("\n");
  // Only a process outside can map more than one user, so it waits for us. When it ends, all that it holds is killed.
  const holder = launch(t, [
    ...["unshare", "--user", "sh", "-c", 'echo unmapped; read _; exec "$@"', "-"],
    ...["unshare", "--mount", "--net", "--pid", "--kill-child", "sh", "-ec", setUp],
  ]);
  const proc = `/proc/${holder.child.pid}`;
  const untilItSays = async (text) => {
    await until(() => holder.stdout.endsWith(text) || holder.child.exitCode !== null);
    assert.ok(holder.stdout.endsWith(text), holder.stderr);
  };
  await untilItSays("unmapped\n");
  for (const map of ["uid_map", "gid_map"]) writeFileSync(join(proc, map), "0 0 65536");
  holder.child.stdin.write("\n");
  await untilItSays("up\n");

  const onItsNetwork = ["nsenter", "--target", String(holder.child.pid), "--net"];
  const inside = [
    ...[...onItsNetwork, "--user", "--mount", `--pid=${proc}/ns/pid_for_children`],
    ...["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "chroot", root],
  ];
  const curl = [...onItsNetwork, "curl", "-sf", "--noproxy", "*", "-H", "content-type: application/x-protobuf"];
  return {
    /** The start of a command that runs one of this machine's programs on the device's network. */
    onItsNetwork,
    /** The start of a command that runs one of the device's own. */
    inside,
    shell: (script) => outputOf([...inside, "sh", "-ec", script]),
    async start(...command) {
      const daemon = launch(t, [...inside, ...command]);
      await daemon.untilLogged(/ready$/);
      return daemon;
    },
    /** Whether the OTLP/HTTP input of the shipped configuration acknowledges the line. */
    async takes(line) {
      const sent = await runProgram([...curl, "--data-binary", "@-", "127.0.0.1:4318/v1/logs"], { input: logs(line) });
      return sent.status === 0;
    },
  };
}

/** A root with no glibc, laid out as Buildroot's is. BusyBox and musl are this machine's own. */
export async function busyBoxRoot() {
  const root = scratch();
  for (const directory of ["bin", "dev", "etc", "lib", "proc", "run", "tmp", "var/lib", "var/tmp"])
    mkdirSync(join(root, directory), { recursive: true });
  symlinkSync("../run", join(root, "var/run"));
  const musl = `lib/ld-musl-${ARCHITECTURES.find(isNative).triplet.split("-")[0]}.so.1`;
  for (const file of ["bin/busybox", musl]) copyFileSync(`/${file}`, join(root, file));
  for (const applet of (await outputOf(["busybox", "--list"])).match(/^(?!busybox$).+/gm))
    symlinkSync("busybox", join(root, "bin", applet));
  return root;
}
