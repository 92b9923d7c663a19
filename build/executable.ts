import { appendFileSync, chmodSync, copyFileSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { packAttachments } from "../src/system/attachments.ts";
import { bundle } from "./bundle.ts";
import { inject } from "./inject.ts";
import { ROOT, run } from "./run.ts";
import type { Target } from "./target.ts";

/** Makes the single executable: the target's Node, our script inside it, and the addon attached at its end. */
export async function buildExecutable(target: Target, addon: string, output: string): Promise<void> {
  const cwd = target.workDirectory;
  await bundle(join(cwd, "ljd.cjs"));
  // The blob and its code cache suit only the runtime that made them.
  const [program, ...args] = [...target.emulator, target.runtime, "--experimental-sea-config"];
  await run(program, [...args, join(ROOT, "sea-config.json")], { cwd });

  // Stripping after the injection breaks the file on arm64.
  const unfinished = `${output}.part`;
  copyFileSync(target.runtime, unfinished);
  chmodSync(unfinished, 0o755);
  await run(target.strip, [unfinished]);
  await inject(unfinished, join(cwd, "ljd.blob"));
  appendFileSync(unfinished, packAttachments({ "logjet.node": readFileSync(addon) }));
  renameSync(unfinished, output);
}
