import { closeSync, constants, openSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { readAttachment } from "./attachments.ts";
import { Failure, messageOf } from "./errors.ts";

const O_TMPFILE = 0o20000000 | constants.O_DIRECTORY;

/** The loader takes only files, so the addon passes through a nameless one: in RAM if possible, to spare the flash. */
export function loadAddon(): unknown {
  const library = readAttachment("logjet.node");
  const failures: string[] = [];
  for (const directory of ["/dev/shm", tmpdir(), "/var/tmp"]) {
    try {
      return loadThrough(directory, library);
    } catch (error) {
      failures.push(`${directory}: ${messageOf(error)}`);
    }
  }
  throw new Failure(`cannot load the addon; point TMPDIR at a writable place without noexec (${failures.join("; ")})`);
}

function loadThrough(directory: string, library: Buffer): unknown {
  const fd = openSync(directory, O_TMPFILE | constants.O_RDWR, 0o700);
  try {
    writeFileSync(fd, library);
    const module = { exports: {} };
    process.dlopen(module, `/proc/self/fd/${fd}`);
    return module.exports;
  } finally {
    closeSync(fd);
  }
}
