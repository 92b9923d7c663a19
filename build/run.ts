import { type ExecFileOptions, execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";

export const ROOT = join(import.meta.dirname, "..");
export const CACHE = join(ROOT, ".cache");

/** A failure that the builder can act on, shown without a stack trace. */
export class BuildError extends Error {}

/** Runs a program without a shell, and returns what it printed. */
export async function run(program: string, args: string[], options: ExecFileOptions = {}): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(program, args, { maxBuffer: 1 << 28, ...options, encoding: "utf8" });
    return stdout;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new BuildError(code === "ENOENT" ? `${program} is not installed` : message);
  }
}

export function runBuild(build: () => Promise<void>): void {
  build().catch((error: unknown) => {
    console.error(error instanceof BuildError ? `build failed: ${error.message}` : error);
    process.exitCode = 1;
  });
}
