import { promisify } from "node:util";
import { builtin } from "./builtin.ts";

/** Off the event loop. */
export function gzip(bytes: Buffer): Promise<Buffer> {
  return promisify(builtin("node:zlib").gzip)(bytes);
}
