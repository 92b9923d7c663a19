import { realpathSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { componentName } from "../config/names.ts";
import { spoolName } from "../config/storage-keys.ts";
import { path } from "../options/values.ts";
import { quarantineOf } from "../store/quarantine.ts";
import { Spool, type SpoolLocation, spoolsIn } from "../store/spool.ts";
import { allowUnpackingIn } from "../system/addon.ts";
import { Failure } from "../system/errors.ts";
import { diskFiles } from "../system/files.ts";
import { stderrLog } from "../system/log.ts";
import type { Arguments, Flag } from "./command.ts";

export const SPOOL_FLAGS: Record<string, Flag> = {
  path: { value: "DIR", about: "the spool's directory (default: file.path)" },
  name: { value: "NAME", about: "its first segment's name (default: file.name)" },
  quarantine: { value: "SINK", about: "work on what this sink's destination refused" },
};

function open(location: SpoolLocation): Spool {
  allowUnpackingIn(location.directory);
  return new Spool(diskFiles, location, stderrLog);
}

/** The spool that `SPOOL_FLAGS` and the configuration name. */
export function spoolFrom(args: Arguments): Spool {
  const directory = args.get("path", path) ?? args.config().file.directory;
  const location = { directory, name: args.get("name", spoolName) ?? args.config().file.name };
  if (!statSync(directory, { throwIfNoEntry: false })?.isDirectory())
    throw new Failure(`${directory}: no such directory`);
  const sink = args.get("quarantine", componentName);
  const spool = open(sink === undefined ? location : quarantineOf(sink, location));

  const others = spool.segments.length === 0 && sink === undefined ? spoolsIn(diskFiles, directory) : [];
  if (others.length > 0) {
    throw new Failure(
      `${directory} has no spool named ${location.name}; try --name ${others.map(({ name }) => name).join(" or ")}`,
    );
  }
  return spool;
}

/** A file as a spool of its own, or every spool in a directory. */
export function spoolsAt(given: string): Spool[] {
  const stats = statSync(given, { throwIfNoEntry: false });
  if (!stats) throw new Failure(`${given}: no such file or directory`);
  if (stats.isDirectory()) return spoolsIn(diskFiles, given).map(open);
  const file = diskFiles.list(dirname(given)).includes(basename(given)) ? given : realpathSync(given);
  return [open({ directory: dirname(file), name: basename(file), onlyFile: basename(file) })];
}
