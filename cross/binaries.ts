import { copyFileSync, mkdirSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { buildAddon } from "../build/addon.ts";
import { filesIn } from "../build/compile.ts";
import { attach, buildBareExecutable } from "../build/executable.ts";
import { buildPlugins } from "../build/plugins.ts";
import { run } from "../build/run.ts";
import type { Target } from "../build/target.ts";
import type { Architecture } from "./architectures.ts";
import { LARGEST_PAGE, requireOldLibrariesSuffice, suitLargePages } from "./compatibility.ts";
import { runtimeLicence } from "./toolchain.ts";

export const PRIVATE_LIBRARIES = "/usr/lib/logjet/glibc";

const GLIBC_AND_FRIENDS = [
  "libc.so.6",
  "libm.so.6",
  "libdl.so.2",
  "libpthread.so.0",
  "libgcc_s.so.1",
  "libstdc++.so.6",
  "libatomic.so.1",
];

/** Everything that is compiled for one architecture. */
export interface Binaries {
  architecture: Architecture;
  executable: string;
  /** Holds logjet.node and ingestors/. */
  libraries: string;
  /** For a system with another C library: an executable that loads `privateLibraries` from `PRIVATE_LIBRARIES`. */
  selfContained: string;
  privateLibraries: string;
  runtimeLicence: string;
}

export async function buildBinaries(architecture: Architecture, target: Target, release: string): Promise<Binaries> {
  const binaries: Binaries = {
    architecture,
    executable: join(release, `ljd-linux-${architecture.name}`),
    libraries: join(release, `lib-${architecture.name}`),
    selfContained: join(target.workDirectory, "ljd-self-contained"),
    privateLibraries: join(target.workDirectory, "glibc"),
    runtimeLicence: runtimeLicence(target),
  };
  const { executable, libraries, selfContained, privateLibraries } = binaries;
  const addon = join(libraries, "logjet.node");
  await buildAddon(target, addon);
  await buildPlugins(target, join(libraries, "ingestors"));
  await buildBareExecutable(target, executable);

  // Only after the injection, which patchelf would otherwise spoil; and before the attachments, which must come last.
  const relink = [
    "--set-interpreter",
    join(PRIVATE_LIBRARIES, architecture.loader),
    "--force-rpath",
    "--set-rpath",
    PRIVATE_LIBRARIES,
  ];
  // patchelf adds a page in front. The armv7 runtime starts at 64K, so one of that size would be at address 0.
  const relinkedPage = architecture.name === "armv7" ? 16_384 : LARGEST_PAGE;
  await run("patchelf", ["--page-size", String(relinkedPage), ...relink, "--output", selfContained, executable]);
  mkdirSync(privateLibraries, { recursive: true });
  for (const name of [architecture.loader, ...GLIBC_AND_FRIENDS]) {
    copyFileSync(
      realpathSync((await run(target.cxx, [`-print-file-name=${name}`])).trim()),
      join(privateLibraries, name),
    );
  }

  for (const path of [executable, selfContained, addon, ...filesIn(join(libraries, "ingestors"), ".so")]) {
    await requireOldLibrariesSuffice(path);
    if (architecture.name !== "x64") suitLargePages(path, path === selfContained ? relinkedPage : LARGEST_PAGE);
  }
  for (const path of [executable, selfContained]) attach(path, addon);
  return binaries;
}
