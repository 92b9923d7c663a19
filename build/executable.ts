import { isAscii } from "node:buffer";
import { appendFileSync, chmodSync, copyFileSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { packAttachments } from "../src/system/attachments.ts";
import { SCRIPT } from "../src/system/script.ts";
import { bundle, bundleLoader } from "./bundle.ts";
import { inject } from "./inject.ts";
import { disableIoUringOnArm32 } from "./io-uring.ts";
import { pageAttachments } from "./page.ts";
import { BuildError, ROOT, run } from "./run.ts";
import type { Target } from "./target.ts";

export const EXTENSIONS = join(ROOT, "examples/extensions");

/** The single executable: the target's Node, the loader inside it, and the attachments at its end. */
export async function buildExecutable(target: Target, addon: string, output: string): Promise<void> {
  const unfinished = `${output}.part`;
  await buildBareExecutable(target, unfinished);
  attach(unfinished, addon, target.workDirectory);
  renameSync(unfinished, output);
}

const WRITE_CODE_CACHE = `
  const { text, codeCache, parameters } = ${JSON.stringify(SCRIPT)};
  const script = vm.compileFunction(fs.readFileSync(text, "utf8"), parameters, { filename: text, produceCachedData: true });
  fs.writeFileSync(codeCache, script.cachedData);`;

/** Makes three files in the work directory: the script, its code cache, and ljd.blob, which holds the loader. */
export async function buildScripts(target: Target): Promise<void> {
  const cwd = target.workDirectory;
  await bundle(join(cwd, SCRIPT.text));
  // esbuild escapes other characters everywhere but in regular expressions.
  if (!isAscii(readFileSync(join(cwd, SCRIPT.text))))
    throw new BuildError("the script must be ASCII; use \\u escapes in regular expressions");
  await bundleLoader(join(cwd, "loader.cjs"));
  // The blob and the code cache suit only the runtime that made them.
  // The cache follows V8's hash seed, which is otherwise random. The executable still draws its own at each start.
  const [program, ...args] = [...target.emulator, target.runtime, "--random-seed=1"];
  await run(program, [...args, "--eval", WRITE_CODE_CACHE], { cwd });
  await run(program, [...args, "--experimental-sea-config", join(ROOT, "sea-config.json")], { cwd });
}

export async function buildBareExecutable(target: Target, output: string): Promise<void> {
  await buildScripts(target);
  // Stripping after the injection breaks the file on arm64.
  copyFileSync(target.runtime, output);
  chmodSync(output, 0o755);
  await disableIoUringOnArm32(output);
  await run(target.strip, [output]);
  await inject(output, join(target.workDirectory, "ljd.blob"));
}

/** Appends the script from the directory in which `buildScripts` left it, the addon, the example extensions and the page. */
export function attach(executable: string, addon: string, workDirectory: string): void {
  const filesOf = (directory: string, names: string[]): Record<string, Buffer> =>
    Object.fromEntries(names.map((name) => [name, readFileSync(join(directory, name))]));
  const attachments = {
    ...filesOf(workDirectory, [SCRIPT.text, SCRIPT.codeCache]),
    "logjet.node": readFileSync(addon),
    ...filesOf(EXTENSIONS, readdirSync(EXTENSIONS)),
    ...pageAttachments(),
  };
  appendFileSync(executable, packAttachments(attachments));
}
