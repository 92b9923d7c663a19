import { closeSync, constants, fstatSync, openSync, readFileSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { readAttachment } from "./attachments.ts";
import { codeOf, Failure, messageOf } from "./errors.ts";

/** The addon as `loader.ts` loaded it. The name does not exist in the loader itself, or in a script on the system's Node. */
declare const loadersAddon: unknown;

const NAME = "logjet.node";
const O_TMPFILE = 0o20000000 | constants.O_DIRECTORY;

/**
 * `dlopen` takes only files. A package installs the addon as one; a lone executable passes its own copy through a
 * nameless one, in RAM if possible, to spare the flash.
 */
export function loadAddon(lastResorts: string[]): unknown {
  if (typeof loadersAddon === "object") return loadersAddon;
  const library = readAttachment(NAME);
  const installed = join(dirname(process.execPath), "../lib/logjet", NAME);
  const attempts = [
    (): unknown => loadFrom(openSync(installed, "r"), (fd) => requireSame(fd, library)),
    ...["/dev/shm", tmpdir(), "/var/tmp", ...lastResorts].map((directory) => (): unknown => {
      return loadFrom(openNameless(directory), (fd) => writeFileSync(fd, library));
    }),
  ];
  const failures: string[] = [];
  for (const attempt of attempts) {
    try {
      return attempt();
    } catch (error) {
      failures.push(messageOf(error));
    }
  }
  throw new Failure(
    `cannot load the addon: install it as ${installed}, or point TMPDIR at a place without noexec (${failures.join("; ")})`,
  );
}

function openNameless(directory: string): number {
  try {
    return openSync(directory, O_TMPFILE | constants.O_RDWR, 0o700);
  } catch (error) {
    if (codeOf(error) !== "ENOTSUP") throw error;
  }
  // JFFS2 and vfat have no O_TMPFILE. There the file has a name for a moment, while it is still empty.
  const path = join(directory, `.${NAME}.${Math.random().toString(36).slice(2)}`);
  const fd = openSync(path, "wx+", 0o700);
  unlinkSync(path);
  return fd;
}

function requireSame(fd: number, library: Buffer): void {
  const { uid, mode } = fstatSync(fd);
  const isTrusted = (uid === 0 || uid === process.geteuid?.()) && (mode & 0o022) === 0;
  if (!isTrusted || !readFileSync(fd).equals(library)) throw new Error("the installed one is not this release's own");
}

function loadFrom(fd: number, prepare: (fd: number) => void): unknown {
  try {
    prepare(fd);
    const module = { exports: {} };
    process.dlopen(module, `/proc/self/fd/${fd}`);
    return module.exports;
  } finally {
    closeSync(fd);
  }
}
