import { opendirSync, realpathSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { componentName } from "../config/names.ts";
import { spoolName } from "../config/storage-keys.ts";
import { path } from "../options/values.ts";
import { Archive } from "../query/archive.ts";
import { QUARANTINE_DIRECTORY, quarantineOf, sinksWithQuarantine } from "../store/spool/quarantine.ts";
import { ReadRetries } from "../store/spool/read-retries.ts";
import { Spool, type SpoolLocation, spoolsIn } from "../store/spool/spool.ts";
import { allowUnpackingIn } from "../system/addon.ts";
import { codeOf, Failure, UsageError } from "../system/errors.ts";
import { diskFiles } from "../system/files.ts";
import { stderrLog } from "../system/log.ts";
import type { Arguments, Flag } from "./command.ts";
import { configuredSpool } from "./running-daemon.ts";

export const SPOOL_FLAGS: Record<string, Flag> = {
  path: { value: "DIR", about: "the spool's directory (default: file.path)" },
  name: { value: "NAME", about: "its first segment's name (default: file.name)" },
  quarantine: { value: "SINK", about: "work on the records that this sink's destination refused" },
};

function open(location: SpoolLocation): Spool {
  allowUnpackingIn(location.directory);
  return new Spool(new ReadRetries(stderrLog, 0).over(diskFiles), location, stderrLog);
}

/** An empty quarantine is no error. But a mistyped sink looks the same, so the sinks that do have one are named. */
function openQuarantine(sink: string, location: SpoolLocation): Spool {
  const quarantine = open(quarantineOf(sink, location));
  const others = quarantine.segments.length === 0 ? sinksWithQuarantine(diskFiles, location) : [];
  if (others.length > 0) stderrLog.warn(`sink "${sink}" has nothing in quarantine; try ${others.join(" or ")}`);
  return quarantine;
}

/** Undefined if nothing is there. A spool is private to the daemon's user, so forgetting sudo is the usual mistake. */
function statOfReadable(given: string): Stats | undefined {
  try {
    const stats = statSync(given, { throwIfNoEntry: false });
    // Unlike `access`, opening it heeds the capabilities that the process has.
    if (stats?.isDirectory()) opendirSync(given).closeSync();
    return stats;
  } catch (error) {
    if (codeOf(error) === "EACCES") throw new Failure(`${given}: permission denied; try again with sudo`);
    throw error;
  }
}

/** The spool that `SPOOL_FLAGS` and the configuration name. */
export async function spoolFrom(args: Arguments): Promise<Spool> {
  const given = { directory: args.get("path", path), name: args.get("name", spoolName) };
  const configured = (given.directory && given.name ? given : await configuredSpool(args)) as SpoolLocation;
  const { directory = configured.directory, name = configured.name } = given;
  const location = { directory, name };
  if (!statOfReadable(directory)?.isDirectory()) throw new Failure(`${directory}: no such directory`);
  const sink = args.get("quarantine", componentName);
  if (sink !== undefined) return openQuarantine(sink, location);
  const spool = open(location);

  const others = spool.segments.length === 0 ? spoolsIn(diskFiles, directory) : [];
  if (others.length > 0) {
    throw new Failure(
      `${directory} has no spool named ${location.name}; try --name ${others.map(({ name }) => name).join(" or ")}`,
    );
  }
  if (spool.segments.length === 0) requireSpoolIn(directory, args.has("follow"));
  return spool;
}

/** What the command's PATH holds, or else the spool that `SPOOL_FLAGS` and the configuration name. */
export async function archiveFrom(args: Arguments): Promise<Archive> {
  const [given] = args.operands;
  if (given === undefined) {
    const spool = await spoolFrom(args);
    return new Archive(spool.directory, () => [spool]);
  }
  if (args.has("path") || args.has("name")) throw new UsageError("PATH cannot be given with --path or --name");
  const sink = args.get("quarantine", componentName);
  const find = (): Spool[] => [...spoolsAt(given, args.has("follow")), ...emptiedSpoolsAt(given)].sort(byName);
  if (sink === undefined) return new Archive(given, find);
  const quarantines = find().map((spool) => openQuarantine(sink, spool));
  if (!statSync(given).isDirectory()) throw new UsageError("with --quarantine, PATH must be the spool's directory");
  return new Archive(join(given, QUARANTINE_DIRECTORY), () => quarantines);
}

const byName = (a: Spool, b: Spool): number => (a.name < b.name ? -1 : 1);

/** A spool that has delivered everything has no segments, but its ledger still tells of its boots and losses. */
function emptiedSpoolsAt(directory: string): Spool[] {
  if (!statSync(directory).isDirectory()) return [];
  return diskFiles
    .list(directory)
    .filter((name) => name.endsWith(".ledger"))
    .map((name) => open({ directory, name: name.replace(/ledger$/, "logjet") }))
    .filter(({ segments }) => segments.length === 0);
}

/** A file as a spool of its own, or every spool in a directory. */
export function spoolsAt(given: string, mayAppear = false): Spool[] {
  const stats = statOfReadable(given);
  if (!stats) throw new Failure(`${given}: no such file or directory`);
  if (stats.isDirectory()) requireSpoolIn(given, mayAppear);
  if (stats.isDirectory()) return spoolsIn(diskFiles, given).map(open);
  const file = diskFiles.list(dirname(given)).includes(basename(given)) ? given : realpathSync(given);
  return [open({ directory: dirname(file), name: basename(file), onlyFile: basename(file) })];
}

/** A spool that has delivered everything has no segments, but it keeps its other files. */
function requireSpoolIn(directory: string, mayAppear: boolean): void {
  if (diskFiles.list(directory).some((name) => /\.(logjet|stream-id|sequence)$/.test(name))) return;
  if (!mayAppear) throw new Failure(`there is no spool in ${directory}`);
}
