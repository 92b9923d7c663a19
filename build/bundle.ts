import { build, type Metafile } from "esbuild";
import { ROOT } from "./run.ts";

/** Bundles the daemon into the one script that the single executable runs. */
export async function bundle(output: string): Promise<Metafile> {
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: ["src/main.ts"],
    outfile: output,
    bundle: true,
    platform: "node",
    target: "node20.11",
    format: "cjs",
    conditions: ["single-executable"],
    // A single executable has require() for Node's own modules, but no import().
    supported: { "dynamic-import": false },
    // The script's text stays in the heap for as long as the daemon runs.
    minify: true,
    legalComments: "none",
    metafile: true,
    logLevel: "warning",
  });
  return metafile;
}
