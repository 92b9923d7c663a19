// Files carried at the end of the executable. There they cost no memory until they are read.
// Layout: the files; a JSON index of name to [distance back from the index, length]; the index's length as a u32.
import { closeSync, fstatSync, openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";

/** The build sets this for a script that runs on the system's Node. Its attachments are plain files there. */
declare const ATTACHMENT_DIRECTORY: string | null | undefined;

type Index = Record<string, [distance: number, length: number]>;

export function packAttachments(files: Record<string, Buffer>): Buffer {
  const contents = Buffer.concat(Object.values(files));
  const index: Index = {};
  let distance = contents.length;
  for (const [name, { length }] of Object.entries(files)) {
    index[name] = [distance, length];
    distance -= length;
  }
  const indexText = Buffer.from(JSON.stringify(index));
  const indexLength = Buffer.alloc(4);
  indexLength.writeUInt32LE(indexText.length);
  return Buffer.concat([contents, indexText, indexLength]);
}

export function readAttachment(name: string): Buffer {
  if (typeof ATTACHMENT_DIRECTORY === "string") return readFileSync(join(ATTACHMENT_DIRECTORY, name));
  return withAttachment(name, read);
}

/** Calls `use` with the open executable, and the attachment's place in it. */
export function withAttachment<T>(name: string, use: (fd: number, position: number, length: number) => T): T {
  // Unlike process.execPath, this is still our own file after an upgrade has replaced it.
  const fd = openSync("/proc/self/exe", "r");
  try {
    const indexEnd = fstatSync(fd).size - 4;
    const indexLength = read(fd, indexEnd, 4).readUInt32LE();
    const indexStart = indexEnd - indexLength;
    const entry = (JSON.parse(read(fd, indexStart, indexLength).toString()) as Index)[name];
    if (!entry) throw new Error(`the executable does not carry ${name}`);
    return use(fd, indexStart - entry[0], entry[1]);
  } finally {
    closeSync(fd);
  }
}

function read(fd: number, position: number, length: number): Buffer {
  const bytes = Buffer.alloc(length);
  readSync(fd, bytes, 0, length, position);
  return bytes;
}
