import { ByteReader, ByteWriter } from "../system/bytes.ts";
import { DELIMITED, skipValue, tag } from "./protobuf.ts";
import { writeAttribute } from "./values.ts";

/** A request's groups, a group's resource, a resource's attributes and an attribute's key all have this tag. */
const FIRST_FIELD = tag(1, DELIMITED);
const SCOPES = tag(2, DELIMITED);

/** An upper bound for an attribute's own tags and lengths, plus the growth of the lengths that enclose it. */
const FRAMING_BYTES = 24;

/**
 * Adds each attribute to every resource that lacks it. If none does, the result is `request` itself. Otherwise it is a
 * copy, in `room` if it fits there. Gives undefined if a copy would pass `maxBytes`.
 */
export function withResourceDefaults(
  request: Buffer,
  defaults: Map<string, string>,
  maxBytes: number,
  room?: Buffer,
): Buffer | undefined {
  let out: ByteWriter | undefined;
  let copied = 0;
  for (const reader = new ByteReader(request); !reader.done; ) {
    const start = reader.offset;
    const group = nextIfFirstField(reader);
    const missing = group ? missingFrom(group, defaults) : [];
    if (!group || missing.length === 0) continue;
    out ??= new ByteWriter(room ?? request.length + 256);
    if (start > copied) out.raw(request.subarray(copied, start));
    writeGroup(out, group, missing);
    copied = reader.offset;
    if (out.length + request.length - copied > maxBytes) return undefined;
  }
  return out ? out.raw(request.subarray(copied)).written() : request;
}

/** The most bytes that `withResourceDefaults` can add to one group, which is a resource with its scopes. */
export function mostAddedBy(defaults: Map<string, string>): number {
  let sum = 0;
  for (const [key, value] of defaults) sum += Buffer.byteLength(key + value) + FRAMING_BYTES;
  return sum;
}

/** Passes over one field. */
function nextIfFirstField(reader: ByteReader): ByteReader | undefined {
  const found = reader.varint();
  if (found === FIRST_FIELD) return reader.nested();
  skipValue(reader, found & 7);
  return undefined;
}

/** Every local request comes this way, so it reads only the resource's keys. A group without scopes lacks nothing. */
function missingFrom({ bytes, offset, end }: ByteReader, defaults: Map<string, string>): [string, string][] {
  let missing = [...defaults];
  let hasScopes = false;
  for (const group = new ByteReader(bytes, offset, end); !group.done && missing.length > 0; ) {
    const found = group.varint();
    hasScopes ||= found === SCOPES;
    if (found !== FIRST_FIELD) skipValue(group, found & 7);
    else
      for (const resource = group.nested(); !resource.done; ) {
        const attribute = nextIfFirstField(resource);
        const key = attribute && keyOf(attribute);
        if (key !== undefined && defaults.has(key)) missing = missing.filter(([name]) => name !== key);
      }
  }
  return hasScopes ? missing : [];
}

function keyOf(attribute: ByteReader): string {
  let key = "";
  while (!attribute.done) {
    const found = attribute.varint();
    if (found === FIRST_FIELD) key = attribute.text();
    else skipValue(attribute, found & 7);
  }
  return key;
}

/** The attributes go at the end of the resource. The scopes after it are nearly all of the group, and are copied only once. */
function writeGroup(out: ByteWriter, group: ByteReader, missing: [string, string][]): void {
  const { bytes, offset, end } = group;
  let resource: ByteReader | undefined;
  let resourceAt = offset;
  while (!resource && !group.done) {
    resourceAt = group.offset;
    resource = nextIfFirstField(group);
  }
  const head = new ByteWriter();
  if (resource && resourceAt > offset) head.raw(bytes.subarray(offset, resourceAt));
  const start = head.varint(FIRST_FIELD).begin();
  if (resource) head.raw(bytes.subarray(resource.offset, resource.end));
  for (const [key, value] of missing) writeAttribute(head, 1, key, value);
  const rest = bytes.subarray(resource?.end ?? offset, end);
  const length = head.finish(start).length + rest.length;
  out.varint(FIRST_FIELD).varint(length).raw(head.written()).raw(rest);
}
