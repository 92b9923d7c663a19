// A plan is made from many system calls, and a rotation can go on between any two of them. Say that the tailer finds
// `app.log` intact, that logrotate then copies it to `app.log.1` and truncates it, and that the survey comes after that.
// The plan would take the copy for a new generation, and the old one would seem lost. So before a plan is carried out,
// what it rests on is looked at a second time.
import type { Candidate } from "./candidate.ts";
import { withFile } from "./disk.ts";
import { type Fingerprint, holds } from "./fingerprint.ts";
import type { Generation } from "./generation.ts";
import type { Plan } from "./plan.ts";
import type { FoundFile, Survey } from "./survey.ts";

/**
 * Whether a rotation has changed the files since the plan's survey. Lines that were appended are no such change. Only
 * the logs that the plan has news of count, so that busy neighbours cannot hold it up.
 */
export function isOutdated(plan: Plan, takeSurvey: () => Survey): boolean {
  const generations = [...plan.recognized.keys(), ...plan.missing.filter(({ isOpen }) => !isOpen)];
  const logs = new Set([
    ...generations.map(({ checkpoint }) => checkpoint.path),
    ...plan.added.flatMap(([{ file }]) => logsOf(file)),
    ...plan.brokenLogs,
  ]);
  if (logs.size === 0) return false;
  const inodes = new Set(generations.map(({ checkpoint }) => checkpoint.inode));
  const matters = (file: FoundFile): boolean => inodes.has(file.inode) || logsOf(file).some((log) => logs.has(log));
  const differsIn = ({ files }: Survey, { files: others }: Survey): boolean =>
    [...files.values()].some((file) => others.get(file.inode)?.location !== file.location && matters(file));

  const later = takeSurvey();
  return (
    differsIn(plan.survey, later) ||
    differsIn(later, plan.survey) ||
    [...plan.examined].some(([file, candidate]) => matters(file) && !isAsExamined(candidate, later)) ||
    [...plan.located].some(([each, file]) => matters(file) && !plan.recognized.has(each) && isTruncated(each, file))
  );
}

const logsOf = ({ matchedAs, rotation }: FoundFile): string[] =>
  [matchedAs, rotation?.log].filter((log) => log !== undefined);

function isAsExamined(candidate: Candidate | undefined, { files }: Survey): boolean {
  if (!candidate) return false;
  const { file, compression, fingerprint } = candidate;
  // A compressor may write for minutes, but nothing is decided about its output until it has deleted its input.
  const mayGrow = file.isLive || compression !== undefined;
  return (mayGrow || (files.get(file.inode) ?? file).size === file.size) && stillHolds(file, fingerprint);
}

const isTruncated = ({ checkpoint, isOpen }: Generation, file: FoundFile): boolean =>
  (isOpen || file.isLive) && !checkpoint.packed && !stillHolds(file, checkpoint.fingerprint);

function stillHolds(file: FoundFile, fingerprint: Fingerprint): boolean {
  try {
    return withFile(file, (fd) => holds(fd, fingerprint)) === true;
  } catch {
    // The error is reported when the file is read. Another plan would not get past it either.
    return true;
  }
}
