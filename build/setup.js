// Plain JavaScript, because it runs before any dependency is installed.
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";

const modifiedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modifiedAt("node_modules/.package-lock.json") < modifiedAt("package-lock.json")) {
  execFileSync("npm", ["ci", "--include=dev", "--ignore-scripts"], { stdio: "inherit" });
}
