import { resolve } from "node:path";
import { defineInput } from "../../ingest/input.ts";
import { either, Invalid, listOf, nonEmpty, optional, required, withDefault } from "../../options/schema.ts";
import { needs } from "../../options/section.ts";
import { choice, count, duration, path } from "../../options/values.ts";
import { checkParser, TEXT_OPTIONS } from "../text/reader.ts";
import { runReading } from "../text/run.ts";
import type { Candidate } from "./candidates.ts";
import { globMatcher } from "./glob-watch.ts";
import { inheritedOffsets, TOOLS } from "./inherited.ts";
import { ownOutputAmong } from "./own-output.ts";
import { Places } from "./places.ts";
import { Tailer } from "./tailer.ts";

export const tail = defineInput({
  type: "tail",
  about: "Follows files and FIFOs, through rotation and restarts.",
  options: {
    paths: required(
      nonEmpty(listOf(path)),
      "Globs, with `*`, `?`, `[…]`, `{a,b}` and `**`. What they name may appear later.",
    ),
    exclude: withDefault(listOf(path), [], "Globs to leave out. One with no slash is matched against the file's name."),
    start: withDefault(
      either<"beginning" | "end" | number>("beginning, end, or a byte's offset", (value) =>
        /^\d+$/.test(String(value)) ? count() : choice(["beginning", "end"]),
      ),
      "beginning",
      "For the files that are there at the first start with a glob that matches them.",
    ),
    "take-over": {
      from: optional(choice(TOOLS), "At that first start, files resume where this tool had got to."),
      file: optional(path, "Its saved positions. The file is only read."),
    },
    poll: optional(duration(1), "Also look this often, for a file system that announces no changes, such as NFS."),
    ...TEXT_OPTIONS,
  },
  rules: [needs("take-over.from", "take-over.file"), needs("take-over.file", "take-over.from")],
  check(options, environment) {
    checkParser(options, environment);
    const own = ownOutputAmong(environment.ownFiles, options.paths, options.exclude);
    if (own) throw new Invalid(`paths could tail logjet's own output, ${own}`);
  },
  create(options, context) {
    let tailer: Tailer | undefined;
    const input = runReading(options, context, { resumable: true }, async (reading) => {
      const patterns = options.paths.map((each) => resolve(each));
      const checkpoints = reading.checkpoints();
      // A file that appears later, even while we are down, is new from its first line.
      const wasMatched = globMatcher(checkpoints.get<string[]>("paths") ?? []);
      const { start, takeOver } = options;
      const inherited = inheritedOffsets(takeOver, context.log);
      const firstOffset = (file: Candidate): number => {
        if (wasMatched(file.path)) return 0;
        return (
          inherited(file) ?? (start === "end" ? file.size : start !== "beginning" && start <= file.size ? start : 0)
        );
      };
      const isExcluded = globMatcher(options.exclude);
      tailer = new Tailer(
        { patterns, isExcluded, firstOffset, pollMs: options.poll },
        reading,
        new Places(checkpoints),
        context.log,
      );
      const running = tailer.run();
      checkpoints.set("paths", patterns);
      await running;
    });
    return { ...input, openFiles: () => tailer?.openFiles ?? 0 };
  },
});
