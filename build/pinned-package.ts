import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { BuildError, CACHE, run } from "./run.ts";

export interface PinnedPackage {
  name: string;
  version: string;
  integrity: string;
}

/** Unpacks an npm package for its files alone: no scripts run and no dependencies come along. */
export async function unpack({ name, version, integrity }: PinnedPackage): Promise<string> {
  const destination = join(CACHE, `${name}-${version}`);
  if (existsSync(destination)) return destination;

  mkdirSync(CACHE, { recursive: true });
  const scratch = mkdtempSync(`${destination}.`);
  try {
    await run("npm", ["pack", "--silent", "--dry-run=false", `${name}@${version}`], { cwd: scratch });
    const tarball = join(scratch, `${name}-${version}.tgz`);
    const actual = `sha512-${createHash("sha512").update(readFileSync(tarball)).digest("base64")}`;
    if (actual !== integrity)
      throw new BuildError(`${name}@${version} has hash ${actual}, not the pinned ${integrity}`);
    await run("tar", ["--no-same-owner", "-xzf", tarball], { cwd: scratch });
    renameSync(join(scratch, "package"), destination);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
  return destination;
}
