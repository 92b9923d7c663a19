import { join } from "node:path";
import { compile, filesIn, linkLibrary, WARNINGS_AS_ERRORS } from "./compile.ts";
import { unpack } from "./pinned-package.ts";
import { packageDirectory, ROOT } from "./run.ts";
import type { Target } from "./target.ts";

/** LZ4 1.10.0 and zstd 1.5.7, from packages that carry their C sources, so that a build needs only npm. */
export async function codecSources(): Promise<{ lz4: string; zstd: string }> {
  const [lmdb, zstdNapi] = await Promise.all([
    unpack({
      name: "lmdb",
      version: "3.5.9",
      integrity: "sha512-4vgmIHlEPN3a764suer0WhAVq/OhoetrVHXdA/Ed1iWa1NMtUcf8ITDp1D23VOlhHvKFADA4BuC+P3MHdp8QGQ==",
    }),
    unpack({
      name: "zstd-napi",
      version: "0.0.13",
      integrity: "sha512-ErGF+Ko1PsbooU6oC/sc/diiWKwVa0kd/5AkFSs7kg5kwcEuOtSzOy3xUOadXQlAVNab9TxsxaUk3hOq3cj/lA==",
    }),
  ]);
  return { lz4: join(lmdb, "dependencies/lz4/lib"), zstd: join(zstdNapi, "deps/zstd/lib") };
}

// We compress at level 3 only, so the slower match finders would be dead weight in every executable.
const ZSTD_FLAGS = [
  "-DZSTD_DISABLE_ASM",
  "-DZSTD_TRACE=0",
  ...["GREEDY", "LAZY", "LAZY2", "BTLAZY2", "BTOPT", "BTULTRA"].map(
    (name) => `-DZSTD_EXCLUDE_${name}_BLOCK_COMPRESSOR`,
  ),
];

export async function buildAddon(target: Target, output: string): Promise<void> {
  const { lz4, zstd } = await codecSources();
  const zstdSources = ["common", "compress", "decompress"].flatMap((part) => filesIn(join(zstd, part), ".c"));
  const includes = [
    lz4,
    zstd,
    packageDirectory("node-addon-api"),
    join(packageDirectory("node-api-headers"), "include"),
  ];
  const objects = [
    ...(await compile(target, [join(lz4, "lz4.c")], ["-O3"])),
    ...(await compile(target, zstdSources, ZSTD_FLAGS)),
    ...(await compile(target, filesIn(join(ROOT, "native/addon"), ".cc"), [
      "-std=gnu++17",
      "-O3",
      `-I${join(ROOT, "native/include")}`,
      "-DNAPI_VERSION=8",
      "-DNAPI_CPP_EXCEPTIONS",
      ...WARNINGS_AS_ERRORS,
      ...includes.flatMap((directory) => ["-isystem", directory]),
    ])),
  ];
  const exportOnlyTheEntry = `-Wl,--version-script=${join(ROOT, "native/addon/exports.map")}`;
  await linkLibrary(target, target.cxx, [...objects, exportOnlyTheEntry, "-pthread", "-ldl"], output);
}
