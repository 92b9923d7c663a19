import { basename, join } from "node:path";
import { compile, filesIn, linkLibrary, WARNINGS_AS_ERRORS } from "./compile.ts";
import { ROOT } from "./run.ts";
import type { Target } from "./target.ts";

const PLUGINS = ["logcat", "stress", "syslog"];

/** Each plugin is the C files whose names start with its own. */
export async function buildPlugins(target: Target, directory: string): Promise<void> {
  const flags = ["-std=gnu11", ...WARNINGS_AS_ERRORS, `-I${join(ROOT, "native/include")}`];
  for (const name of PLUGINS) {
    const sources = filesIn(join(ROOT, "native/ingestors"), ".c").filter((source) => basename(source).startsWith(name));
    await linkLibrary(
      target,
      target.cc,
      await compile(target, sources, flags),
      join(directory, `liblj_${name}_ingest.so`),
    );
  }
}
