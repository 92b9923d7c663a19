import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { attach, buildBareExecutable } from "../../build/executable.ts";
import { ARCHITECTURES } from "../../cross/architectures.ts";
import { requireOldLibrariesSuffice, suitLargePages } from "../../cross/compatibility.ts";
import { cutIcuDataInPlace } from "../../cross/icu.ts";
import { targetFor } from "../../cross/toolchain.ts";
import { filesUnder } from "../../packaging/tree.ts";
import { ROOT, scratch } from "../support/basics.ts";
import { outputOf, runProgram } from "../support/ljd.ts";
import { ARM64, ARMV7, executableOf, RELEASE, stage, stagePackaged, VERSION, X64 } from "../support/release.ts";

/** What the build says, as it stops without having written anything. */
async function refusal(args, env) {
  const out = scratch();
  const release = [process.execPath, "--import=tsx", "packaging/release.ts", "--out", out];
  const { status, stderr } = await runProgram([...release, ...args], { cwd: ROOT, env });
  assert.equal(status, 1);
  assert.deepEqual(readdirSync(out), []);
  return stderr;
}

test("SHA256SUMS verifies, and leaves out no file", async () => {
  const verified = await outputOf(["sha256sum", "--check", "--strict", "SHA256SUMS"], { cwd: RELEASE });
  assert.deepEqual(
    verified.match(/.+(?=: )/g),
    filesUnder(RELEASE).filter((file) => file !== "SHA256SUMS"),
  );
});

test("the armv7 executable, made again in another directory, has the same bytes", async () => {
  const workDirectory = scratch();
  const again = join(workDirectory, "ljd");
  await buildBareExecutable({ ...(await targetFor(ARMV7)), workDirectory }, again);
  cutIcuDataInPlace(again);
  suitLargePages(again);
  attach(again, join(RELEASE, "lib-armv7/logjet.node"), workDirectory);
  await outputOf(["cmp", executableOf(ARMV7), again]);
});

for (const [name, command] of [
  ...ARCHITECTURES.map((each) => [`${each.name} executable`, () => stage(each)]),
  ["armv7 package", () => stagePackaged(ARMV7)],
]) {
  test(`the ${name} starts with no warning, such as that of a rejected code cache`, async () => {
    const { stdout, stderr } = await runProgram([...command(), "--version"]);
    assert.ok(stdout.includes(VERSION));
    assert.equal(stderr, "");
  });
}

test("the ARM files suit 64K pages", async () => {
  const files = filesUnder(RELEASE).filter((file) => /^(ljd-linux|lib)-arm/.test(file));
  const headers = await outputOf(["readelf", "-lW", ...files], { cwd: RELEASE });
  for (const segment of headers.match(/LOAD .*/g)) {
    const [offset, address, , , , alignment] = segment.match(/0x\w+/g).map(Number);
    assert.deepEqual([(address - offset) % 65_536, alignment % 65_536], [0, 0], segment);
  }
});

test("a file that needs a newer glibc than we promise stops the build", async () => {
  await assert.rejects(requireOldLibrariesSuffice("/bin/ls"), /needs GLIBC 2\.\d+ for \w+, and we promise 2\.28/);
});

test("a toolchain that is missing and cannot be installed stops the build with the command that installs it", async () => {
  const mocks = scratch();
  for (const name of ["dpkg-query", "apt-get"])
    writeFileSync(join(mocks, name), "#!/bin/sh\nexit 1\n", { mode: 0o755 });
  assert.match(
    await refusal(["--arch", "armv7"], { PATH: `${mocks}:${process.env.PATH}` }),
    /run: sudo apt-get install g\+\+-arm-linux-gnueabihf qemu-user-static/,
  );
});

test("a runtime for another architecture, or that is no program, stops the build with the flag to give", async () => {
  const withRuntime = (path) => refusal(["--arch", "armv7", "--runtime", `armv7=${path}`]);
  assert.match(await withRuntime(executableOf(ARM64)), /is built for AArch64, not armv7; give --runtime armv7=PATH/);
  assert.match(await withRuntime(join(ROOT, "README.md")), /is not an executable; give --runtime armv7=PATH/);
});

test("an unknown architecture, or an OpenWrt name that fits none, stops the build", async () => {
  assert.match(await refusal(["--arch", "mips"]), /"mips" is not one of armv7, arm64, x64/);
  assert.match(await refusal(["--arch", X64.name, "--openwrt-arch", "arm_cortex-a9"]), /opkg print-architecture/);
});

test("the licences name all that is inside", () => {
  for (const { name } of ARCHITECTURES) {
    const licences = readFileSync(join(RELEASE, `LICENSES-${name}.txt`), "utf8");
    for (const part of ["logjet", "Node.js", "LZ4", "Zstandard", "yaml", "libc6", "libstdc++6"])
      assert.ok(licences.replace(/-\w+-cross /g, " ").includes(`======== ${part} `), `${part} for ${name}`);
  }
});
