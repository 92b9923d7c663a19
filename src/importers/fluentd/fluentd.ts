import { Block, NOT_NEEDED } from "../block.ts";
import { CannotImport, type Draft, type Entry } from "../draft.ts";
import { allOf, limitedTo } from "../spelling.ts";
import { filtersOf } from "./filters.ts";
import { sinksOf } from "./outputs.ts";
import { inputOf } from "./sources.ts";
import { readFluentdFile } from "./syntax.ts";

const LEVELS = { trace: "debug", debug: "debug", info: "info", warn: "warn", error: "error", fatal: "error" };

export function importFluentd(draft: Draft, files: string[]): void {
  const root = new Block("the file", `${files[0]}:1`);
  for (const file of files) draft.attempt(() => readFluentdFile(file, root));
  if (draft.hasProblems) return;

  // Only the first <match> that fits gets an event, and a <filter> after it comes too late.
  const taken: string[] = [];
  const reaching = ({ argument, origin }: Block): Entry | undefined => {
    if (/(^|\s)\/|["']|#\{/.test(argument))
      throw new CannotImport(origin, "cannot import Ruby code or a regular expression as a tag pattern");
    return allOf([
      argument && argument !== "**" ? { tag: argument } : undefined,
      taken.length > 0 ? { not: { tag: [...taken] } } : undefined,
    ]);
  };
  const hasFilters = root.all("filter").length > 0;
  const converters: Record<string, (block: Block) => void> = {
    source: (block) => draft.add("inputs", block, inputOf(block, draft, hasFilters)),
    filter: (block) => draft.add("filters", block, ...limitedTo(reaching(block), filtersOf(block, draft))),
    match(block) {
      const when = reaching(block);
      taken.push(block.argument || "**");
      draft.add("sinks", block, ...sinksOf(block, draft).map((sink) => ({ ...sink, when })));
    },
    system(block) {
      draft.set("log.level", block.text("log_level") && block.oneOf(LEVELS, "log_level"), block.origin);
      block.leaveOut(draft, NOT_NEEDED, /./);
    },
  };
  for (const block of root.children) {
    draft.attempt(() => {
      if (block.name === "label" && block.argument === "@FLUENT_LOG")
        return draft.note(block.origin, "this label is left out: logjet's own log goes where `log.file` says");
      if (!Object.hasOwn(converters, block.name)) throw block.problem("", `cannot import <${block.name}>`);
      converters[block.name]?.(block);
      block.leaveOut(draft, NOT_NEEDED, ["@id", "@log_level", "log_level"]);
      block.requireAllRead();
    });
  }
  root.children.length = 0;
  draft.attempt(() => root.requireAllRead());
  if (taken.length > 0 && !taken.includes("**"))
    draft.note(root.origin, "an event that fits no <match> is counted as skipped; a sink without `when` would get it");
}
