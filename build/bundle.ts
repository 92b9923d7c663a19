import { resolve } from "node:path";
import { build, type Metafile } from "esbuild";
import { bundlePage } from "./page.ts";
import { ROOT } from "./run.ts";
import { sourceDate } from "./source-date.ts";

/** A date in the future would have every device wait for its clock. Sources outside git have no date, unless one is stated. */
async function buildTimeMs(): Promise<number> {
  const seconds = await sourceDate().catch(() => 0);
  return Math.min(1000 * seconds || 0, Date.now());
}

/** For a script that is run by the system's Node, and so has no executable to carry its attachments. */
interface Standalone {
  interpreter: string;
  /** The directory in which they are installed. */
  attachments: string;
}

/** Bundles the daemon into one script. */
export function bundle(output?: string, standalone?: Standalone): Promise<Metafile> {
  return bundleFrom("src/main.ts", output, standalone);
}

export function bundleLoader(output: string): Promise<Metafile> {
  return bundleFrom("src/loader.ts", output);
}

async function bundleFrom(entry: string, output?: string, standalone?: Standalone): Promise<Metafile> {
  const { metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: [entry],
    outfile: output,
    write: output !== undefined,
    bundle: true,
    platform: "node",
    target: "node18.19",
    format: "cjs",
    conditions: ["single-executable"],
    define: {
      BUILD_TIME_MS: String(await buildTimeMs()),
      ATTACHMENT_DIRECTORY: JSON.stringify(standalone?.attachments ?? null),
    },
    banner: standalone && { js: `#!${standalone.interpreter}` },
    // A single executable has require() for Node's own modules, but no import().
    supported: { "dynamic-import": false },
    minify: true,
    legalComments: "none",
    metafile: true,
    logLevel: "warning",
  });
  return metafile;
}

/** The directories of the npm packages that end up inside. */
export async function bundledPackages(): Promise<string[]> {
  const directories = Object.keys({ ...(await bundle()).inputs, ...bundlePage().metafile.inputs }).flatMap(
    (input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [],
  );
  return [...new Set(directories)].sort().map((directory) => resolve(ROOT, directory));
}
