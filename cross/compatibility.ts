// What a device must have, as docs/install.md states it. The build stops if a file asks for more.
import { readFileSync, writeFileSync } from "node:fs";
import { BuildError, run } from "../build/run.ts";

/** What the runtimes themselves need. Debian 11 has all of it. */
export const OLDEST_LIBRARIES: Record<string, string> = { GLIBC: "2.28", GLIBCXX: "3.4.26", CXXABI: "1.3.9" };

export const LARGEST_PAGE = 65_536;

/** Kernels map nothing below `vm.mmap_min_addr`, though qemu-user does. */
const LOWEST_ADDRESS = 0x8000;
const ET_EXEC = 2;

export async function requireOldLibrariesSuffice(path: string): Promise<void> {
  const symbols = await run("readelf", ["--dyn-syms", "-W", path]);
  for (const [, symbol, library = "", version = ""] of symbols.matchAll(/ UND (\S+)@([A-Z]+)_([\d.]+)/g)) {
    const oldest = OLDEST_LIBRARIES[library];
    if (oldest && version.localeCompare(oldest, "en", { numeric: true }) > 0) {
      throw new BuildError(`${path} needs ${library} ${version} for ${symbol}, and we promise ${oldest}`);
    }
  }
}

interface Load {
  offset: number;
  address: number;
  memorySize: number;
  /** Where its alignment is in the file. */
  alignmentAt: number;
}

function loadsOf(elf: Buffer): Load[] {
  const word = elf[4] === 2 ? 8 : 4;
  const read = (at: number): number => (word === 8 ? Number(elf.readBigUInt64LE(at)) : elf.readUInt32LE(at));
  const [table, entryBytes, count] = [
    read(24 + word),
    elf.readUInt16LE(30 + 3 * word),
    elf.readUInt16LE(32 + 3 * word),
  ];
  return Array.from({ length: count }, (_, index) => table + index * entryBytes)
    .filter((at) => elf.readUInt32LE(at) === 1)
    .map((at) => ({
      offset: read(at + word),
      address: read(at + 2 * word),
      memorySize: read(at + 5 * word),
      alignmentAt: at + entryBytes - word,
    }));
}

/** Checks that the file loads under pages of up to this size, and makes its headers say so, which postject's do not. */
export function suitLargePages(path: string, page: number = LARGEST_PAGE): void {
  const elf = readFileSync(path);
  let firstFreePage = elf.readUInt16LE(16) === ET_EXEC ? Math.ceil(LOWEST_ADDRESS / page) : 0;
  for (const { offset, address, memorySize, alignmentAt } of loadsOf(elf).sort((a, b) => a.address - b.address)) {
    if ((address - offset) % page !== 0 || Math.floor(address / page) < firstFreePage) {
      throw new BuildError(
        `${path} would not load with ${page / 1024}K pages: see its segment at 0x${address.toString(16)}`,
      );
    }
    firstFreePage = Math.ceil((address + memorySize) / page);
    elf.writeUInt32LE(Math.max(page, elf.readUInt32LE(alignmentAt)), alignmentAt);
  }
  writeFileSync(path, elf);
}
