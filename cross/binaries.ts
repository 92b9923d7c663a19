import { realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { buildAddon } from "../build/addon.ts";
import { bundle } from "../build/bundle.ts";
import { filesIn } from "../build/compile.ts";
import { attach, buildBareExecutable, EXTENSIONS } from "../build/executable.ts";
import { writePageAttachments } from "../build/page.ts";
import { buildPlugins } from "../build/plugins.ts";
import { run } from "../build/run.ts";
import type { Target } from "../build/target.ts";
import type { Architecture } from "./architectures.ts";
import { LARGEST_PAGE, requireOldLibrariesSuffice, suitLargePages } from "./compatibility.ts";
import { builtInComponents, nodeComponent, toolchainComponents } from "./components.ts";
import { buildOnDebianNode } from "./debian-node.ts";
import { cutIcuDataInPlace } from "./icu.ts";
import {
  EXECUTABLE,
  GLIBC_AND_FRIENDS,
  OWN_LIBRARIES,
  PRIVATE_LIBRARIES,
  type Program,
  privateLoader,
} from "./program.ts";

/** Everything that is compiled for one architecture. */
export interface Binaries {
  architecture: Architecture;
  /** One file that holds Node, and uses the system's C library. */
  lone: Program;
  /** Brings all its libraries, so it suits any system. */
  selfContained: Program;
  /** Whichever of those two the Debian package holds. */
  forDebian: Program;
  /** A script for the system's Node. */
  slim: Program;
}

const installedIn = (directory: string, paths: string[]): Program["files"] =>
  Object.fromEntries(paths.map((path) => [join(directory, basename(path)), path]));

const joined = (...parts: Program[]): Program => ({
  files: Object.assign({}, ...parts.map(({ files }) => files)),
  components: parts.flatMap(({ components }) => components),
});

/** It leaves the lone executable and its libraries in `release`. */
export async function buildBinaries(
  architecture: Architecture,
  target: Target,
  { release, usesDebianNode }: { release: string; usesDebianNode: boolean },
): Promise<Binaries> {
  const executable = join(release, `ljd-linux-${architecture.name}`);
  const [addon, plugins] = ["logjet.node", "ingestors"].map((name) =>
    join(release, `lib-${architecture.name}`, name),
  ) as [string, string];
  const components = await builtInComponents();
  const ownFiles = (pluginDirectory: string): Program => ({
    files: {
      ...installedIn(OWN_LIBRARIES, [addon]),
      ...installedIn(join(OWN_LIBRARIES, "ingestors"), filesIn(pluginDirectory, ".so")),
    },
    components,
  });
  const node: Program = { files: { [EXECUTABLE]: executable }, components: [await nodeComponent(target)] };

  await buildAddon(target, addon);
  await buildPlugins(target, plugins);
  await buildBareExecutable(target, executable);
  cutIcuDataInPlace(executable);
  for (const path of [executable, addon, ...filesIn(plugins, ".so")]) {
    await requireOldLibrariesSuffice(path);
    if (architecture.name !== "x64") suitLargePages(path);
  }

  // A plugin reads the date, which after 2038 takes 64-bit time, and so a newer C library than the lone file may need.
  const newerPlugins = architecture.name === "armv7" ? join(target.workDirectory, "ingestors") : plugins;
  if (newerPlugins !== plugins)
    await buildPlugins({ ...target, flags: [...target.flags, "-D_TIME_BITS=64"] }, newerPlugins);

  const runtime = usesDebianNode
    ? await buildOnDebianNode(architecture, target, addon)
    : joined(node, await relink(architecture, target, executable, addon));
  attach(executable, addon, target.workDirectory);

  const lone = joined(ownFiles(plugins), node);
  const selfContained = joined(ownFiles(newerPlugins), runtime);
  const slim = joined(ownFiles(newerPlugins), await buildScript(target));
  return { architecture, lone, selfContained, forDebian: usesDebianNode ? selfContained : lone, slim };
}

/** A copy of the executable that loads the compiler's C library from a private directory. */
async function relink(architecture: Architecture, target: Target, bare: string, addon: string): Promise<Program> {
  const output = join(target.workDirectory, "ljd-self-contained");
  // Only after the injection, which patchelf would otherwise spoil; and before the attachments, which must come last.
  const paths = ["--set-interpreter", privateLoader(architecture), "--force-rpath", "--set-rpath", PRIVATE_LIBRARIES];
  // patchelf adds a page in front. An armv7 runtime starts at 64K, so one of that size would be at address 0.
  const page = architecture.name === "armv7" ? 16_384 : LARGEST_PAGE;
  await run("patchelf", ["--page-size", String(page), ...paths, "--output", output, bare]);
  if (architecture.name !== "x64") suitLargePages(output, page);
  attach(output, addon, target.workDirectory);

  const files: Program["files"] = { [EXECUTABLE]: output };
  for (const name of [architecture.loader, ...GLIBC_AND_FRIENDS])
    files[join(PRIVATE_LIBRARIES, name)] = realpathSync((await run(target.cxx, [`-print-file-name=${name}`])).trim());
  return { files, components: await toolchainComponents(architecture) };
}

async function buildScript({ workDirectory }: Target): Promise<Program> {
  const script = join(workDirectory, "ljd-script");
  await bundle(script, { interpreter: "/usr/bin/node", attachments: OWN_LIBRARIES });
  const attachments = [...filesIn(EXTENSIONS, ""), ...writePageAttachments(join(workDirectory, "page"))];
  return { files: { [EXECUTABLE]: script, ...installedIn(OWN_LIBRARIES, attachments) }, components: [] };
}
