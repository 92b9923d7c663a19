// The runtime of the armv7 packages. Debian still fixes its Node for armhf, and builds it with 64-bit time.
// That Node is a small program over libnode.so and a dozen other libraries, which all go into a private directory.
import { mkdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { attach, buildScripts } from "../build/executable.ts";
import { FUSE } from "../build/inject.ts";
import { BuildError, run } from "../build/run.ts";
import type { Target } from "../build/target.ts";
import { type UnpackedPackages, unpackFromDebian } from "./apt.ts";
import type { Architecture } from "./architectures.ts";
import { LARGEST_PAGE } from "./compatibility.ts";
import { archiveComponent, type Component } from "./components.ts";
import { hideSymbols } from "./hide-symbols.ts";
import { cutIcuData } from "./icu.ts";
import { EXECUTABLE, GLIBC_AND_FRIENDS, PRIVATE_LIBRARIES, type Program, privateLoader } from "./program.ts";

const DEBIAN = { suite: "trixie", name: "debian-13" };

/** libnode reads some of its own JavaScript at each start. The paths have the same length, so one can overwrite the other. */
const SCRIPTS = { debian: "/usr/share/nodejs/", ours: "/usr/share/logjet/" };

/** The C++ of Node, V8 and the libraries built into them, by its mangled namespaces. Node-API, which is C, stays. */
const PRIVATE_SYMBOLS = /^_Z.*(4node|2v8|v8_|5cppgc|7simdutf|3ada)|^Builtins_/;

const LINK_FLAGS = ["-s", `-Wl,-z,relro,-z,now,-z,noexecstack,-z,max-page-size=${LARGEST_PAGE}`];

/** The executable and its runtime. */
export async function buildOnDebianNode(architecture: Architecture, target: Target, addon: string): Promise<Program> {
  const unpacked = await unpackFromDebian(join(target.workDirectory, DEBIAN.suite), {
    suite: DEBIAN.suite,
    architecture: architecture.debian,
    packages: ["nodejs", "libatomic1"],
  });
  const { root } = unpacked;
  const [node, directory] = [join(root, "usr/bin/node"), join(root, "usr/lib", architecture.triplet)];
  const libraries = await librariesOf(node, directory);
  const named = (stem: string): [name: string, path: string] => {
    const found = [...libraries].find(([name]) => name.startsWith(`${stem}.so`));
    if (!found) throw new BuildError(`Debian's Node no longer links ${stem}`);
    return found;
  };
  requireNoIoUring(named("libuv")[1]);

  const work = join(target.workDirectory, "on-debian-node");
  rmSync(work, { recursive: true, force: true });
  mkdirSync(work);
  const emulator = [`qemu-${architecture.qemu}-static`, "-L", root, "-E", `LD_LIBRARY_PATH=${directory}`];
  await buildScripts({ ...target, workDirectory: work, runtime: node, emulator });

  const [[nodeName, libnode], [icuName, icuData]] = [named("libnode"), named("libicudata")];
  await buildIcuData(target, icuData, join(work, icuName));
  await buildLauncher(architecture, target, libnode, join(work, "ljd"));
  attach(join(work, "ljd"), addon, work);
  const scripts = adaptLibnode(libnode, join(work, nodeName), join(work, "ljd"));

  const taken = Object.fromEntries([
    ...[...libraries].map(([name, path]) => [join(PRIVATE_LIBRARIES, name), path] as const),
    ...scripts.map((name) => [join(SCRIPTS.ours, name), realpathSync(join(root, SCRIPTS.debian, name))] as const),
  ]);
  const changed = Object.fromEntries(
    [nodeName, icuName].map((name) => [join(PRIVATE_LIBRARIES, name), join(work, name)]),
  );
  return {
    files: { ...taken, ...changed, [EXECUTABLE]: join(work, "ljd") },
    components: await ownersOf(Object.values(taken), unpacked),
  };
}

/** The file of each library that the program needs, directly or not, by the name under which it is loaded. */
async function librariesOf(program: string, directory: string): Promise<Map<string, string>> {
  const neededBy = async (path: string): Promise<string[]> =>
    (await run("readelf", ["--dynamic", path])).match(/(?<=\(NEEDED\).*\[).+(?=\])/g) ?? [];
  const names = new Set([...GLIBC_AND_FRIENDS, ...(await neededBy(program))]);
  for (const name of names) for (const needed of await neededBy(join(directory, name))) names.add(needed);
  return new Map([...names].map((name) => [name, realpathSync(join(directory, name))]));
}

/** See build/io-uring.ts. Since 1.49, libuv leaves io_uring out on 32-bit ARM, along with the variable that controls it. */
function requireNoIoUring(libuv: string): void {
  if (readFileSync(libuv).includes("UV_USE_IO_URING"))
    throw new BuildError("Debian's libuv can now use io_uring, whose kernel thread spins on 32-bit ARM");
}

/** Makes it run the executable's script, read its own from our directory, and export less. Returns the names of its scripts. */
function adaptLibnode(original: string, output: string, executable: string): string[] {
  const bytes = readFileSync(original);
  const fuse = bytes.indexOf(`${FUSE}:0`);
  if (fuse < 0) throw new BuildError("Debian's Node no longer supports single executables");
  bytes.write(`${FUSE}:1`, fuse);
  const scripts: string[] = [];
  for (let at = bytes.indexOf(SCRIPTS.debian); at >= 0; at = bytes.indexOf(SCRIPTS.debian, at + 1)) {
    const name = bytes.toString("latin1", at + SCRIPTS.debian.length, bytes.indexOf(0, at));
    if (!/^[\w./-]+\.js$/.test(name)) continue;
    bytes.write(SCRIPTS.ours, at);
    scripts.push(name);
  }
  // The launcher and the addon that is attached to it call a little of the C++, and so hold its names.
  const used = new Set(readFileSync(executable, "latin1").match(/_Z\w+/g));
  writeFileSync(
    output,
    hideSymbols(bytes, (name) => PRIVATE_SYMBOLS.test(name) && !used.has(name)),
  );
  return scripts;
}

/** The library is nothing but the data, under one symbol. */
async function buildIcuData({ cc }: Target, original: string, output: string): Promise<void> {
  const name = basename(output);
  const symbol = `icudt${name.split(".").at(-1)}_dat`;
  writeFileSync(`${output}.dat`, cutIcuData(readFileSync(original)).archive);
  const source = [".section .rodata", ".balign 16", `.globl ${symbol}`, `.type ${symbol}, %object`];
  writeFileSync(`${output}.s`, [...source, `${symbol}: .incbin "${output}.dat"`, ""].join("\n"));
  const linking = ["-shared", `-Wl,-soname,${name},--no-as-needed`, ...LINK_FLAGS];
  await run(cc, [...linking, `${output}.s`, "-o", output]);
}

async function buildLauncher(
  architecture: Architecture,
  { cc }: Target,
  libnode: string,
  output: string,
): Promise<void> {
  const linking = [
    `-Wl,--dynamic-linker=${privateLoader(architecture)}`,
    // Unlike the newer RUNPATH, an RPATH also holds for what the libraries themselves load.
    `-Wl,--disable-new-dtags,-rpath,${PRIVATE_LIBRARIES}`,
    // libnode needs a newer C library than the compiler's.
    "-Wl,--allow-shlib-undefined",
    ...LINK_FLAGS,
  ];
  const source = join(import.meta.dirname, "launcher.c");
  await run(cc, ["-O2", source, libnode, ...linking, "-o", output], { cwd: join(output, "..") });
}

/** The packages that these files came from. */
async function ownersOf(paths: string[], { root, archives }: UnpackedPackages): Promise<Component[]> {
  const wanted = paths.map((path) => relative(realpathSync(root), path));
  const owners: Component[] = [];
  for (const archive of archives) {
    const checksums = await run("dpkg-deb", ["--info", archive, "md5sums"]);
    if (wanted.some((path) => checksums.includes(`  ${path}\n`)))
      owners.push(await archiveComponent(archive, root, DEBIAN.name));
  }
  return owners;
}
