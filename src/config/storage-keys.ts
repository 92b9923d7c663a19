import { homedir } from "node:os";
import { join } from "node:path";
import { optional, withDefault } from "../options/schema.ts";
import type { OptionsOf } from "../options/section.ts";
import { choice, duration, KIB, MIB, matching, path, size } from "../options/values.ts";
import { CODECS } from "../store/codecs.ts";
import type { FileStoreOptions } from "../store/file-store.ts";

export const spoolName = matching(/^(?!\.)[^/\0]{1,150}$/, "a file's name, without a directory");

export const FILE_KEYS = {
  path: optional(
    path,
    "Directory of the segments; created if absent.",
    "`.`; with `inputs` or `sinks`, the state directory",
  ),
  name: withDefault(spoolName, "bar.logjet", "The first segment's name; then `bar-1.logjet`, `bar-2.logjet`, …"),
  size: withDefault(
    size("KiB", 1),
    100,
    "A segment that has passed this, or an eighth of `file.max-total`, is closed.",
  ),
  codec: withDefault(choice(CODECS), "lz4", "How blocks are compressed."),
  fsync: withDefault(
    choice(["block", "interval", "none"]),
    "block",
    "`block`: sync before acknowledging. `interval`: acknowledge first. `none`: leave it to the kernel.",
  ),
  "sync-ms": withDefault(duration(1), 1000, "Under `interval`, the longest that a record waits for its sync."),
  "block-alignment": withDefault(size("bytes", 0, MIB), 0, "Pads each block with zeros to a multiple of this."),
  "max-total": optional(size("KiB", 64 * KIB), "Hard cap on all that logjet keeps in `file.path`."),
  "min-free": optional(
    size("KiB"),
    "Space left to the rest of the system. Reaching it counts as full.",
    "the lesser of 5% and 64MiB",
  ),
  "on-full": withDefault(choice(["block"]), "block", "`block`: refuse new records retryably, and discard nothing."),
  "keep-delivered": withDefault(
    size("KiB"),
    0,
    "History kept for `ljd cat` after every reader has it; first to go when full.",
  ),
  "max-quarantine": optional(
    size("KiB", 1),
    "Cap on the records that destinations refused.",
    "the lesser of 16MiB and a quarter of `file.max-total`",
  ),
};

export interface FileConfig extends FileStoreOptions {
  maxQuarantine: number;
}

export function fileConfig(file: OptionsOf<typeof FILE_KEYS>, hasPipeline: boolean): FileConfig {
  return {
    ...file,
    directory: file.path ?? (hasPipeline ? stateDirectory() : "."),
    segmentBytes: file.size,
    alignment: file.blockAlignment,
    maxQuarantine: file.maxQuarantine ?? Math.min(16 * MIB, (file.maxTotal ?? Number.POSITIVE_INFINITY) / 4),
  };
}

function stateDirectory(): string {
  const { STATE_DIRECTORY, XDG_STATE_HOME } = process.env;
  if (STATE_DIRECTORY) return STATE_DIRECTORY.split(":")[0] as string;
  return process.geteuid?.() === 0
    ? "/var/lib/logjet"
    : join(XDG_STATE_HOME || join(homedir(), ".local/state"), "logjet");
}
