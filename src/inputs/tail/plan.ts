// Compares a survey with the known generations, and says what each file is. It changes nothing, since a rotation that
// is under way can make the survey false.
import { dirname } from "node:path";
import { groupBy } from "../../system/lists.ts";
import { type Candidate, candidateOf, canUnpack, contentOf } from "./candidate.ts";
import type { UnsettledCopies } from "./copies.ts";
import { withFile } from "./disk.ts";
import { HeadIndex, holds } from "./fingerprint.ts";
import { isDisconnected, isPushedOutByEmptyFiles, type LogHistory, lacksANumber } from "./gaps.ts";
import type { Generation } from "./generation.ts";
import { Matcher } from "./matching.ts";
import { withoutCompression } from "./rotation-names.ts";
import { type FoundFile, type Survey, searchFurther } from "./survey.ts";

const MAX_ORIGINALS_COMPARED = 4;

/** `rotation` is a generation of a log that was never seen as its live file. `log` is the live file of one. */
export type Role = "rotation" | "log" | "skipped";

export interface PlanParts {
  survey: Survey;
  generations: Generation[];
  copies: UnsettledCopies;
  /** Whether the input was already following this path, so that a rotation of it that is not known is new. */
  wasTailed(path: string): boolean;
  knowsEveryRotation: boolean;
  stop: AbortSignal;
}

export class Plan {
  readonly survey: Survey;
  /** The files that had to be looked into, with what they held. Undefined for one that had changed since the survey. */
  readonly examined = new Map<FoundFile, Candidate | undefined>();
  /** Where each known generation is now. */
  readonly located = new Map<Generation, FoundFile>();
  /** Those of them that had to be recognized by their content. */
  readonly recognized = new Map<Generation, Candidate>();
  /** Skipped files that turn out to be wanted, so that their checkpoints must go. */
  readonly superseded = new Set<Generation>();
  /** Oldest first. */
  readonly added: [Candidate, Role][] = [];
  /** The files that should be read and cannot be opened, with the errors. */
  readonly unreadable = new Map<FoundFile, unknown>();
  /** The logs of which whole generations are missing. */
  readonly brokenLogs = new Set<string>();
  /** Set if the numbers of some log's rotations have a hole, as they also do while they are renamed one by one. */
  hasHole = false;
  readonly #parts: PlanParts;
  readonly #byLog: Map<string, Generation[]>;
  readonly #byLocation: Map<string, FoundFile>;
  readonly #byMatch: Map<string | undefined, FoundFile>;
  #byHead: HeadIndex<FoundFile> | undefined;

  private constructor(parts: PlanParts) {
    const files = [...parts.survey.files.values()];
    this.survey = parts.survey;
    this.#parts = parts;
    this.#byLog = groupBy(parts.generations, ({ checkpoint }) => checkpoint.path);
    this.#byLocation = new Map(files.map((file) => [file.location, file]));
    this.#byMatch = new Map(files.map((file) => [file.matchedAs, file]));
  }

  static async of(parts: PlanParts): Promise<Plan> {
    const plan = new Plan(parts);
    const strangers = await plan.#recognize(plan.#locateUnchanged());
    strangers.push(...plan.#takeNewlyMatched());
    parts.copies.startRound();
    for (const candidate of strangers) {
      const role = await plan.#roleOf(candidate);
      if (role) plan.added.push([candidate, role]);
    }
    plan.#findBrokenLogs(strangers);
    return plan;
  }

  /** The generations that were not found, and are not known to be gone. */
  get missing(): Generation[] {
    return this.#parts.generations.filter(
      (each) => !each.isGone && !this.located.has(each) && !this.superseded.has(each),
    );
  }

  /** Returns the other files. */
  #locateUnchanged(): FoundFile[] {
    const others = new Map(this.survey.files);
    for (const generation of this.#parts.generations) {
      const { inode } = generation.checkpoint;
      const file = generation.isGone ? undefined : others.get(inode);
      if (file && generation.isStill(file) && others.delete(inode)) this.located.set(generation, file);
    }
    return [...others.values()];
  }

  /** Returns the files that are of no known generation. */
  async #recognize(files: FoundFile[]): Promise<Candidate[]> {
    const { generations, survey, stop } = this.#parts;
    if (files.length === 0 && this.missing.length === 0) return [];
    const unlocated = generations.filter((each) => !this.located.has(each));
    const matcher = new Matcher(unlocated, stop);
    const wanted = (): Generation[] =>
      unlocated.filter(
        (each) =>
          !matcher.isPaired(each) &&
          !each.isGone &&
          (!each.checkpoint.isRotated || each.isOpen || each.unreadBytes > 0),
      );
    const candidates = this.#candidatesOf(files);
    await matcher.match(candidates);
    for (const [candidate, generation] of matcher.pairs) this.located.set(generation, candidate.file);

    // A copy that was made long before its original was truncated has been taken for some other file.
    const logs = new Set(wanted().map(({ checkpoint }) => checkpoint.path));
    const skipped = [...this.located].filter(([{ checkpoint }]) => checkpoint.isSkipped && logs.has(checkpoint.path));
    await matcher.match(this.#candidatesOf(skipped.map(([, file]) => file)));
    const further = this.#candidatesOf(
      searchFurther(
        wanted().map(({ checkpoint }) => checkpoint),
        survey,
      ),
    );
    await matcher.match(further);

    const owners = new Map(skipped.map(([generation, file]) => [file, generation]));
    for (const [candidate, generation] of matcher.pairs) {
      this.located.set(generation, candidate.file);
      this.recognized.set(generation, candidate);
    }
    for (const [generation, { file }] of this.recognized) {
      const owner = owners.get(file);
      if (owner && owner !== generation && this.located.delete(owner)) this.superseded.add(owner);
    }
    // A directory in which one of a log's files turns up is where its other rotations are, too.
    const archives = new Set(
      further.filter((each) => matcher.pairs.has(each)).map(({ file }) => dirname(file.location)),
    );
    const archived = further.filter(({ file }) => archives.has(dirname(file.location)));
    // Files with its rotations' names, in a directory that nobody knew, may be what became of a log that is not found.
    const elsewhere = new Set(further.filter((each) => !archived.includes(each)).map(({ file }) => file.rotation?.log));
    for (const { checkpoint, isOpen } of wanted()) {
      const { path, isRotated } = checkpoint;
      if (elsewhere.has(path) && isOpen && !isRotated && this.#byMatch.has(path)) this.brokenLogs.add(path);
    }
    for (const { file } of archived) this.#byLocation.set(file.location, file);
    return [...archived, ...candidates].filter((each) => !matcher.pairs.has(each));
  }

  /** Files that were skipped, and that the globs match now, as when a link has been pointed at one. */
  #takeNewlyMatched(): Candidate[] {
    const isPlain = (each: Generation): boolean => !each.checkpoint.packed && !this.recognized.get(each)?.compression;
    const matched = [...this.located].filter(
      ([each, file]) => each.checkpoint.isSkipped && file.matchedAs && isPlain(each),
    );
    for (const [generation] of matched) {
      this.located.delete(generation);
      this.superseded.add(generation);
    }
    return this.#candidatesOf(matched.map(([, file]) => file));
  }

  /** Oldest first. Numbers say more about that than times do, since the clock may have gone back. */
  #candidatesOf(files: FoundFile[]): Candidate[] {
    const candidates = files.flatMap((file) => {
      try {
        const candidate = candidateOf(file);
        this.examined.set(file, candidate);
        return candidate ?? [];
      } catch (error) {
        if (file.matchedAs || this.#isNewRotation(file)) this.unreadable.set(file, error);
        return [];
      }
    });
    const upwards = new Set(
      [...groupBy(this.#byLocation.values(), ({ rotation }) => rotation?.log)].flatMap(([log, all]) =>
        log && countsUpwards(all) ? [log] : [],
      ),
    );
    const rank = ({ rotation }: FoundFile): number =>
      (rotation?.number ?? 0) * (upwards.has(rotation?.log ?? "") ? 1 : -1);
    const isLast = ({ isLive, rotation }: FoundFile): number => Number(isLive && !rotation);
    return candidates.sort(
      ({ file: a }, { file: b }) => isLast(a) - isLast(b) || rank(a) - rank(b) || a.modifiedMs - b.modifiedMs,
    );
  }

  /** Undefined if it is too soon to say. */
  async #roleOf(candidate: Candidate): Promise<Role | undefined> {
    const { file, compression } = candidate;
    const { copies, wasTailed, stop } = this.#parts;
    const canBeALog = file.matchedAs !== undefined && !compression;
    if (!canBeALog && (!file.rotation || file.size === 0)) return undefined;
    if (!canBeALog && file.rotation && !wasTailed(file.rotation.log)) return "skipped";
    // A compressor deletes its input when it is done.
    const input = compression && this.#byLocation.get(withoutCompression(file.location));
    if (input && input !== file && (input.rotation || !input.isLive)) return undefined;

    const isNew = this.#isNewRotation(file, canBeALog);
    if (isNew && canUnpack(candidate)) candidate.content ??= await contentOf(candidate, { stop });
    if (this.#mayBeUnfinished(candidate) && copies.holdsBack(file)) return undefined;
    return isNew ? "rotation" : canBeALog ? "log" : "skipped";
  }

  #isNewRotation({ rotation, isInNewDirectory, modifiedMs }: FoundFile, canBeALog = false): boolean {
    if (!rotation || !this.#parts.wasTailed(rotation.log)) return false;
    const known = this.#byLog.get(rotation.log) ?? [];
    if (canBeALog && known.length === 0) return false;
    // Beside a log that has only grown, a name like a rotation's belongs to some other file.
    if (known.some((each) => each.isEstablished && this.located.get(each)?.matchedAs === rotation.log)) return false;
    const read = known.filter(({ checkpoint }) => !checkpoint.isSkipped);
    const names = read.flatMap((each) => this.located.get(each)?.rotation ?? []);
    if (rotation.isDoubtful && !names.some(({ scheme }) => scheme === rotation.scheme)) return false;
    if (this.#parts.knowsEveryRotation && !isInNewDirectory) return true;

    // Nobody has listed the old rotations here, so it must show itself to be newer than what was read.
    const { number } = rotation;
    if (isInNewDirectory && number !== undefined) return names.every((name) => number < (name.number ?? 0));
    return read.length > 0 && read.every(({ checkpoint }) => modifiedMs > checkpoint.modifiedMs);
  }

  #mayBeUnfinished({ file, compression, content, firstBytes, fingerprint }: Candidate): boolean {
    const log = file.rotation && this.#byMatch.get(file.rotation.log);
    if (compression)
      return (
        content !== undefined &&
        (content.isDamaged || this.#startingAs(content.firstBytes).some((each) => each === log))
      );
    // A copy starts out empty.
    if (fingerprint.offset === 0) return log !== undefined && this.#parts.wasTailed(file.rotation?.log ?? "");
    const isOriginal = (original: FoundFile): boolean => {
      try {
        return withFile(original, (fd) => holds(fd, fingerprint)) === true;
      } catch {
        return false;
      }
    };
    return [...(log ? [log] : []), ...this.#startingAs(firstBytes)].some(isOriginal);
  }

  /** Some of the live files that are known, and that start with these bytes. */
  #startingAs(firstBytes: Buffer): FoundFile[] {
    if (!this.#byHead) {
      this.#byHead = new HeadIndex();
      for (const [{ checkpoint }, file] of this.located)
        if (file.isLive && checkpoint.fingerprint.offset > 0) this.#byHead.add(checkpoint.fingerprint, file);
    }
    return this.#byHead.find(firstBytes, MAX_ORIGINALS_COMPARED);
  }

  #findBrokenLogs(strangers: Candidate[]): void {
    const logOf = ({ rotation }: FoundFile): string | undefined => rotation?.log;
    const added = groupBy(
      this.added.flatMap(([{ file }, role]) => (role === "rotation" ? [file] : [])),
      logOf,
    );
    const rotations = groupBy(new Set([...this.#byLocation.values(), ...strangers.map(({ file }) => file)]), logOf);
    for (const [log, generations] of this.#byLog) {
      if (!rotations.has(log)) continue;
      const history: LogHistory = {
        known: generations.map((each) => [each, this.located.get(each)]),
        added: added.get(log) ?? [],
        rotations: rotations.get(log) ?? [],
      };
      const hasHole = lacksANumber(history);
      const isPushedOut = this.#byMatch.has(log) && isPushedOutByEmptyFiles(history);
      if (hasHole || isPushedOut || isDisconnected(history)) this.brokenLogs.add(log);
      this.hasHole ||= hasHole;
    }
  }
}

/** Whether the higher numbers among a log's rotations are the newer. One step of the clock does not make it seem so. */
function countsUpwards(rotations: FoundFile[]): boolean {
  const numberOf = ({ rotation }: FoundFile): number => rotation?.number ?? -1;
  const times = rotations
    .filter((file) => numberOf(file) >= 0)
    .sort((a, b) => numberOf(a) - numberOf(b))
    .map(({ modifiedMs }) => modifiedMs);
  return times.length > 2 && times.every((time, index) => index === 0 || time > (times[index - 1] as number));
}
