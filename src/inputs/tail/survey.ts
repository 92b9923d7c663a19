// What is on the disk now: the files that the globs match, and those that a rotation may have made of them.
import { type BigIntStats, type Dirent, lstatSync, readlinkSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { groupBy } from "../../system/lists.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { type FileFacts, factsOf, inodeOf, isAbsence, statOf } from "./disk.ts";
import { entriesOf, type GlobWatch, globMatcher, literalSteps, type Step, stepsOf } from "./globs.ts";
import { type RotationName, readingsOf } from "./rotation-names.ts";

const MAX_LINKS = 8;
const MAX_DIRECTORIES_SEARCHED = 64;

/** The usual names for logrotate's `olddir`. */
const ARCHIVE_DIRECTORY = /(^|[._-])(old|archiv|rotat|backup)/i;

export interface FoundFile extends FileFacts {
  /** The path by which the globs match it. For a symbolic link, that is not its location. */
  matchedAs?: string;
  /** It is matched, and no other file has taken over from it. */
  isLive: boolean;
  /** Set if its name is that of a generation of `log`, which the globs match or would. */
  rotation?: RotationName & { log: string };
  /** It lies in a directory that nobody has looked in before, so it may be older than all that is known. */
  isInNewDirectory?: boolean;
}

export interface Survey {
  /** By inode. */
  files: Map<string, FoundFile>;
  /** The paths of the FIFOs, by inode. */
  fifos: Map<string, string>;
  /** The errors, by path. */
  unreadable: Map<string, unknown>;
  emptyPatterns: string[];
}

export class Surveyor {
  readonly #patterns: [pattern: string, Step[]][];
  readonly #isMatched: (path: string) => boolean;
  readonly #isExcluded: (path: string) => boolean;
  readonly #globs: GlobWatch;

  constructor(patterns: string[], exclude: string[], globs: GlobWatch) {
    this.#patterns = patterns.map((pattern) => [pattern, stepsOf(pattern)]);
    this.#isMatched = globMatcher(patterns);
    this.#isExcluded = globMatcher(exclude);
    this.#globs = globs;
  }

  isTailed(path: string): boolean {
    return this.#isMatched(path) && !this.#isExcluded(path);
  }

  /** `known` says where files were last seen, which may be outside the globs. */
  survey(known: Pick<Checkpoint, "path" | "location" | "inode">[]): Survey {
    return this.#globs.round(() => {
      const survey: Survey = { files: new Map(), fifos: new Map(), unreadable: new Map(), emptyPatterns: [] };
      // Each log, under every path that the names of its generations may derive from.
      const logs = new Map(known.map(({ path, location }) => [join(dirname(location), basename(path)), path]));
      for (const [pattern, steps] of this.#patterns) {
        const paths = this.#globs.expand(steps).filter((path) => !this.#isExcluded(path));
        const found = paths.filter((path) => this.#addMatch(path, survey, logs));
        if (found.length === 0) survey.emptyPatterns.push(pattern);
      }
      const homes = [...this.#globs.leaves];
      for (const home of homes.length <= MAX_DIRECTORIES_SEARCHED ? homes : [])
        for (const archive of this.#archivesOf(home)) this.#addRotations(archive, survey.files, logs, home);
      const directories = new Set([...homes, ...known.map(({ location }) => dirname(location))]);
      for (const directory of directories) this.#addRotations(directory, survey.files, logs);
      for (const { inode, location } of known) {
        const stats = survey.files.has(inode) ? undefined : statOf(location);
        if (stats?.isFile() && !survey.files.has(inodeOf(stats))) add(survey.files, location, stats);
      }
      markSuperseded([...survey.files.values()]);
      for (const [directory, error] of this.#globs.unreadable)
        if (!this.#isExcluded(directory)) survey.unreadable.set(directory, error);
      return survey;
    });
  }

  /** Returns whether there is something at the path, even if it cannot be read. */
  #addMatch(path: string, { files, fifos, unreadable }: Survey, logs: Map<string, string>): boolean {
    try {
      let stats = lstatSync(path, { bigint: true, throwIfNoEntry: false });
      const location = stats?.isSymbolicLink() ? this.#follow(path, logs) : path;
      if (location !== path) stats = statSync(path, { bigint: true, throwIfNoEntry: false });
      if (stats?.isFIFO()) fifos.set(inodeOf(stats), path);
      if (!stats?.isFile()) return stats?.isFIFO() ?? false;
      if (location === path) logs.set(path, path);
      if (!files.has(inodeOf(stats))) Object.assign(add(files, location, stats), { matchedAs: path, isLive: true });
      return true;
    } catch (error) {
      if (!isAbsence(error)) unreadable.set(path, error);
      return !isAbsence(error);
    }
  }

  /** Gives the link's target. That is rotated in its own directory, which must be watched too. */
  #follow(link: string, logs: Map<string, string>): string {
    let target = link;
    for (let hops = 0; hops < MAX_LINKS && lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink(); hops++) {
      target = resolve(realpathSync(dirname(target)), readlinkSync(target));
      this.#globs.expand(literalSteps(target));
      logs.set(target, link);
    }
    const [series] = readingsOf(basename(target));
    if (series?.date) logs.set(join(dirname(target), series.logName), link);
    // The links in /proc can name a file that has no such path, as when it is deleted.
    return statOf(target) || !statOf(link) ? target : link;
  }

  #archivesOf(home: string): string[] {
    return [home, dirname(home)]
      .flatMap((parent) =>
        this.#globs
          .entriesOf(parent)
          .filter(isArchive)
          .map(({ name }) => join(parent, name)),
      )
      .filter((directory) => !this.#globs.leaves.has(directory));
  }

  /** Those that lie in `directory`, of the logs in `home`. */
  #addRotations(directory: string, files: Map<string, FoundFile>, logs: Map<string, string>, home = directory): void {
    if (!this.#globs.leaves.has(directory)) this.#globs.watch(directory);
    for (const { name } of this.#globs.entriesOf(directory)) {
      const readings = readingsOf(name).map((reading) => ({ ...reading, log: join(home, reading.logName) }));
      const rotation = readings.find(({ log }) => logs.has(log)) ?? readings.findLast(({ log }) => this.isTailed(log));
      const location = join(directory, name);
      const stats = rotation && statOf(location);
      if (!rotation || !stats?.isFile()) continue;
      const file = files.get(inodeOf(stats)) ?? add(files, location, stats);
      const log = logs.get(rotation.log) ?? rotation.log;
      if (file.matchedAs !== log)
        file.rotation = { ...rotation, log, isDoubtful: rotation.isDoubtful || this.#isExcluded(location) };
    }
  }
}

const isArchive = (entry: Dirent): boolean => !entry.isFile() && ARCHIVE_DIRECTORY.test(entry.name);

function add(files: Map<string, FoundFile>, location: string, stats: BigIntStats): FoundFile {
  const file = { ...factsOf(location, stats), isLive: false };
  files.set(file.inode, file);
  return file;
}

/** Globs often match a log's old generations too: `app.log.1` beside `app.log`, or yesterday's file beside today's. */
function markSuperseded(files: FoundFile[]): void {
  const matched = files.filter(({ matchedAs }) => matchedAs !== undefined);
  const paths = new Set(matched.map(({ matchedAs }) => matchedAs));
  const named = matched.map((file) => ({ file, name: readingsOf(basename(file.location))[0] }));
  const series = groupBy(named, ({ file, name }) =>
    name && !name.isDoubtful && file.location === file.matchedAs
      ? join(dirname(file.location), name.logName)
      : undefined,
  );
  for (const [log, members] of series) {
    if (log === undefined) continue;
    const latest = members.reduce((most, { name }) => (name?.date && name.date > most ? name.date : most), "");
    for (const { file, name } of members) file.isLive = !paths.has(log) && (name?.date ?? latest) === latest;
  }
}

/** Where else the missing files may be: beside their logs under any name, or in any directory inside theirs. */
export function searchFurther(missing: Checkpoint[], { files }: Survey): FoundFile[] {
  const found = new Map<string, FoundFile>();
  for (const [home, checkpoints] of groupBy(missing, ({ location }) => dirname(location))) {
    const inodes = new Set(checkpoints.map(({ inode }) => inode));
    const logs = new Map(
      checkpoints.flatMap(({ path, location }) => [path, location].map((each) => [basename(each), path])),
    );
    for (const directory of [home, ...directoriesIn(home)].slice(0, MAX_DIRECTORIES_SEARCHED)) {
      for (const { name } of entriesOf(directory)) {
        const reading = readingsOf(name).find(({ logName }) => logs.has(logName));
        const stats = reading || directory === home ? statOf(join(directory, name)) : undefined;
        if (!stats?.isFile() || files.has(inodeOf(stats)) || !(reading || inodes.has(inodeOf(stats)))) continue;
        const rotation = reading && { ...reading, log: logs.get(reading.logName) as string };
        Object.assign(add(found, join(directory, name), stats), { rotation, isInNewDirectory: true });
      }
    }
  }
  return [...found.values()];
}

const directoriesIn = (parent: string): string[] =>
  entriesOf(parent).flatMap((entry) => (entry.isFile() ? [] : [join(parent, entry.name)]));
