import { type ExecFileOptions, execFile } from "node:child_process";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";

export const ROOT = join(import.meta.dirname, "..");
export const CACHE = join(ROOT, ".cache");

/** Wherever npm has put it. */
export function packageDirectory(name: string): string {
  return dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));
}

/** A failure that the builder can act on, shown without a stack trace. */
export class BuildError extends Error {}

/** Runs a program without a shell, and returns what it printed. */
export async function run(program: string, args: string[], options: ExecFileOptions = {}): Promise<string> {
  try {
    const { stdout } = await promisify(execFile)(program, args, { maxBuffer: 1 << 28, ...options, encoding: "utf8" });
    return stdout;
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new BuildError(
      code === "ENOENT"
        ? `${program} is not installed; on Debian, run: sudo apt-get install g++ binutils git`
        : message,
    );
  }
}

export function runBuild(build: () => Promise<void>): void {
  build().catch((error: unknown) => {
    const isWrongUsage = (error as NodeJS.ErrnoException).code?.startsWith("ERR_PARSE_ARGS");
    console.error(error instanceof BuildError || isWrongUsage ? `build failed: ${(error as Error).message}` : error);
    process.exitCode = 1;
  });
}
