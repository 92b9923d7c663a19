// Forms whose values are bytes. The runtime's own readers make text of them, which ruins MessagePack.
import { Malformed } from "../../system/bytes.ts";

export type Form = Map<string, Buffer>;

const MAX_FIELDS = 1000;
const [PERCENT, PLUS, SPACE] = [0x25, 0x2b, 0x20];

function digitOf(byte = 0): number {
  const letter = (byte | 0x20) - 0x61;
  return byte >= 0x30 && byte <= 0x39 ? byte - 0x30 : letter >= 0 && letter < 6 ? letter + 10 : Number.NaN;
}

/** A percent sign that starts no escape stands for itself, since senders often leave their JSON unescaped. */
function unescaped(bytes: Buffer): Buffer {
  const out = Buffer.allocUnsafe(bytes.length);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    const escaped = byte === PERCENT ? digitOf(bytes[at + 1]) * 16 + digitOf(bytes[at + 2]) : Number.NaN;
    out[length++] = escaped >= 0 ? escaped : byte === PLUS ? SPACE : byte;
    if (escaped >= 0) at += 2;
  }
  return out.subarray(0, length);
}

function split(bytes: Buffer, separator: string): Buffer[] {
  const parts: Buffer[] = [];
  for (let at = 0; at <= bytes.length; ) {
    const found = bytes.indexOf(separator, at, "latin1");
    const end = found < 0 ? bytes.length : found;
    if (parts.push(bytes.subarray(at, end)) > MAX_FIELDS) throw new Malformed(`the form has over ${MAX_FIELDS} fields`);
    at = end + separator.length;
  }
  return parts;
}

export function readUrlEncoded(bytes: Buffer): Form {
  const form: Form = new Map();
  for (const pair of split(bytes, "&")) {
    const equals = pair.indexOf("=");
    if (equals > 0) form.set(unescaped(pair.subarray(0, equals)).toString(), unescaped(pair.subarray(equals + 1)));
  }
  return form;
}

export function readMultipart(bytes: Buffer, contentType: string): Form {
  const [, quoted, bare] = /;\s*boundary=(?:"([^"]{1,70})"|([^;\s]{1,70}))/i.exec(contentType) ?? [];
  if (!quoted && !bare) throw new Malformed("the multipart form names no boundary");
  const [, ...parts] = split(Buffer.concat([Buffer.from("\r\n"), bytes]), `\r\n--${quoted ?? bare}`);
  if (parts.pop()?.toString("latin1", 0, 2) !== "--") throw new Malformed("the multipart form has no closing boundary");
  const form: Form = new Map();
  for (const part of parts) {
    const headEnd = part.subarray(0, 4096).indexOf("\r\n\r\n");
    const [, name] = /^content-disposition:.*?[; ]name="?([^";\r]*)/im.exec(part.toString("utf8", 0, headEnd)) ?? [];
    if (name === undefined) throw new Malformed("a part of the form has no name");
    form.set(name, part.subarray(headEnd + 4));
  }
  return form;
}
