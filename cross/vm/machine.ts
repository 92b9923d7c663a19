import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import { KERNEL, RAM_DISK } from "./system.ts";

/** For the guest's configuration: where its input must listen, and where it finds the collector. */
export const GUEST = { input: "10.0.2.15:4318", collector: "10.0.2.100:4318" };

/** It only turns a hang into a failure. Beside all the other torture tests, a boot gets a tenth of a core. */
const BOOT_DEADLINE_MS = 900_000;

/** Without `cma=0`, Debian's kernel sets 16 MiB aside for graphics, and cannot itself boot in 64 MiB. */
const KERNEL_ARGUMENTS = "console=ttyAMA0 quiet panic=-1 cryptomgr.notests cma=0";

export interface MachineOptions {
  /** From `makeDisk`. */
  disk: string;
  ramMiB: number;
  /** A loopback HOST:PORT, which will lead to `GUEST.input`. */
  input: string;
  /** The loopback HOST:PORT that `GUEST.collector` leads to. The guest can reach nothing else. */
  collector: string;
}

function qemuArguments({ disk, ramMiB, input, collector }: MachineOptions): string[] {
  // Forwarding to a command gives each of the guest's connections its own; forwarding to an address shares one.
  const forwards = `hostfwd=tcp:${input}-${GUEST.input},guestfwd=tcp:${GUEST.collector}-cmd:socat -lf/dev/null STDIO TCP:${collector}`;
  // The devices are on PCI, since the queues of memory-mapped ones are so long that their buffers take 10 MiB.
  return [
    ["-nodefaults", "-no-reboot", "-display", "none"],
    ["-machine", "virt,highmem=off", "-cpu", "cortex-a7", "-m", String(ramMiB)],
    ["-kernel", KERNEL, "-initrd", RAM_DISK, "-append", KERNEL_ARGUMENTS],
    ["-drive", `id=disk,if=none,format=qcow2,cache=writeback,file=${disk}`, "-device", "virtio-blk-pci,drive=disk"],
    ["-netdev", `user,id=net,restrict=on,ipv6=off,${forwards}`, "-device", "virtio-net-pci,netdev=net,romfile="],
    ["-serial", "stdio"],
    [
      "-chardev",
      "socket,id=commands,fd=3",
      "-device",
      "virtio-serial-pci,max_ports=1",
      "-device",
      "virtconsole,chardev=commands",
    ],
  ].flat();
}

class MachineStopped extends Error {}

/** A full armv7 machine, in which the overlay's init script starts `ljd`. */
export class Machine {
  /** What QEMU, the kernel and the guest's syslog, which has the daemon's log, have printed. */
  console = "";
  readonly #qemu: ChildProcess;
  readonly #ended: Promise<unknown>;
  readonly #commands: Duplex;
  readonly #replies: AsyncIterator<string, undefined>;

  /** Resolves once the daemon says that it is ready. */
  static async boot(options: MachineOptions): Promise<Machine> {
    const machine = new Machine(options);
    const deadline = setTimeout(() => machine.cutPower(), BOOT_DEADLINE_MS);
    await machine.#untilPrinted(/^taking commands/m, /logjet: .*ready\r?$/m).finally(() => clearTimeout(deadline));
    return machine;
  }

  private constructor(options: MachineOptions) {
    // The VM must not outlive a caller that dies.
    this.#qemu = spawn("setpriv", ["--pdeathsig=KILL", "qemu-system-arm", ...qemuArguments(options)], {
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    this.#ended = once(this.#qemu, "exit");
    for (const output of [this.#qemu.stdout, this.#qemu.stderr]) {
      output?.setEncoding("utf8").on("data", (text: string) => {
        this.console += text;
      });
    }
    this.#commands = this.#qemu.stdio[3] as Duplex;
    // A power cut resets the channel, and `shell` reports that.
    this.#commands.on("error", () => {});
    this.#replies = createInterface(this.#commands)
      .on("error", () => {})
      [Symbol.asyncIterator]();
  }

  /** Runs a command as root and returns what it printed, or throws if it fails. Commands run one at a time, in order. */
  async shell(command: string): Promise<string> {
    this.#commands.write(`${Buffer.from(command).toString("base64")}\n`);
    const { value: reply } = await this.#replies.next().catch(() => ({ value: undefined }));
    if (reply === undefined) throw new MachineStopped(`the VM stopped during \`${command}\`:\n${this.console}`);
    const [status, encoded = ""] = reply.split(" ");
    const output = Buffer.from(encoded, "base64").toString();
    if (status !== "0") throw new Error(`\`${command}\` ended with status ${status} in the VM:\n${output}`);
    return output;
  }

  /** What the guest had not synced is lost. The disk can then be booted again. */
  async cutPower(): Promise<void> {
    this.#qemu.kill("SIGKILL");
    await this.#ended;
  }

  /** The same for a machine with UBIFS or JFFS2, whose flash `cutPower` would put back as it was at boot. */
  async cutFlashPower(): Promise<void> {
    // No reply comes unless it fails.
    await this.shell("cut-flash-power").catch((error: unknown) => {
      if (!(error instanceof MachineStopped)) throw error;
    });
    await this.#ended;
  }

  #untilPrinted(...patterns: RegExp[]): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#qemu.stdout?.on("data", () => patterns.every((pattern) => pattern.test(this.console)) && resolve());
      this.#qemu.on("close", () => reject(new Error(`the VM stopped before ljd was ready:\n${this.console}`)));
    });
  }
}
