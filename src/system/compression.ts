import { promisify } from "node:util";
import { builtin } from "./builtin.ts";
import { Malformed, TooLarge } from "./bytes.ts";
import { codeOf, messageOf } from "./errors.ts";

/** Off the event loop. */
export function gzip(bytes: Buffer): Promise<Buffer> {
  return promisify(builtin("node:zlib").gzip)(bytes);
}

/** Takes gzip, of any number of members, or zlib's form. It stops at the limit, so a bomb costs no more than an honest request. */
export function gunzip(data: Buffer, maxBytes: number): Buffer {
  try {
    return data.length === 0 ? data : builtin("node:zlib").unzipSync(data, { maxOutputLength: maxBytes });
  } catch (error) {
    throw codeOf(error) === "ERR_BUFFER_TOO_LARGE" ? new TooLarge() : new Malformed(`bad gzip: ${messageOf(error)}`);
  }
}
