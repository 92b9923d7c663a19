// The positions that another tool saved, so that taking over from it neither repeats nor skips a line.
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { readText } from "../../options/values.ts";
import type { Log } from "../../system/log.ts";
import type { Candidate } from "./candidates.ts";
import { bytesAt } from "./mark.ts";

export const TOOLS = ["fluentd", "logstash", "log-forwarder"] as const;

type Tool = (typeof TOOLS)[number];

/** A file is known again by its inode, or by the text just before the offset. */
interface Saved {
  path: string;
  offset: number;
  inode?: number;
  textBefore?: string;
}

const READERS: Record<Tool, (text: string) => Saved[]> = {
  fluentd: (text) =>
    [...text.matchAll(/^(.+)\t([\da-f]+)\t([\da-f]+)\r?$/gm)].map(([, path = "", offset, inode]) => ({
      path,
      offset: Number(`0x${offset}`),
      inode: Number(`0x${inode}`),
    })),
  logstash: (text) =>
    Object.entries<{ index: number; last_data?: string }>(JSON.parse(text)).map(([path, saved]) => ({
      path,
      offset: saved.index,
      textBefore: String(saved.last_data ?? ""),
    })),
  "log-forwarder": (text) =>
    Object.entries<{ offset: number; inode: number }>(JSON.parse(text).files).map(([path, saved]) => ({
      ...saved,
      path,
    })),
};

/** Gives where a file starts; undefined for one that the tool did not know. In any doubt it is the beginning. */
export function inheritedOffsets(
  { from, file }: { from: Tool | undefined; file: string | undefined },
  log: Log,
): (candidate: Candidate) => number | undefined {
  if (!from || !file || !existsSync(file)) return () => undefined;
  try {
    const positions = READERS[from](readText(file)).map((saved) => ({ ...saved, path: resolve(saved.path) }));
    return (candidate) => {
      // A rotation adds to the name.
      const related = positions.filter(({ path }) => candidate.actualPath.startsWith(path));
      const own = related.find((saved) => isPositionIn(candidate, saved));
      return own?.offset ?? (related.some(({ path }) => path === candidate.actualPath) ? 0 : undefined);
    };
  } catch {
    log.warn(`${file} cannot be read as ${from}'s positions; files that are new to us are read from their beginning`);
    return () => 0;
  }
}

function isPositionIn({ fd, size, inode }: Candidate, saved: Saved): boolean {
  if (!Number.isSafeInteger(saved.offset) || saved.offset < 0 || saved.offset > size) return false;
  if (saved.textBefore === undefined) return Number(inode.split(":")[1]) === saved.inode;
  const before = Buffer.from(saved.textBefore);
  return before.length <= saved.offset && bytesAt(fd, saved.offset - before.length, before.length).equals(before);
}
