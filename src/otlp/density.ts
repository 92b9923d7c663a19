// A value of four bytes can take 200 once it is decoded, so a log record is weighed before it is decoded.
import { MAP_ELEMENTS, MAX_ELEMENTS } from "../event/json.ts";
import { childOf, childrenOf } from "./protobuf.ts";

/** The numbers of the fields that lead from each kind of message to what it holds. */
const GROUP = { logRecords: [2, 2] };
const RESOURCE = { attributeValues: [1, 2] };
const LOG_RECORD = { body: [5], attributeValues: [6, 2] };
const VALUE = { map: [6], listElements: [5, 1], mapValues: [6, 1, 2] };

function* along(message: Buffer, [field, ...rest]: number[]): Generator<Buffer> {
  if (field === undefined) return yield message;
  for (const child of childrenOf(message, field)) yield* along(child, rest);
}

function elementsAlong(message: Buffer, ...paths: number[][]): number {
  let count = 0;
  for (const path of paths) {
    for (const value of along(message, path)) {
      const isMap = !along(value, VALUE.map).next().done;
      count += (isMap ? MAP_ELEMENTS : 1) + elementsAlong(value, VALUE.listElements, VALUE.mapValues);
    }
  }
  return count;
}

/** An empty map in a list is the most elements for its bytes, so nothing shorter needs to be weighed. */
const LEAST_DENSE_BYTES = (MAX_ELEMENTS / MAP_ELEMENTS) * 4;

/** Whether the log record between these offsets has more than `MAX_ELEMENTS`. */
export function isDenseRecord(bytes: Buffer, start = 0, end = bytes.length): boolean {
  if (end - start <= LEAST_DENSE_BYTES) return false;
  return elementsAlong(bytes.subarray(start, end), LOG_RECORD.body, LOG_RECORD.attributeValues) > MAX_ELEMENTS;
}

export function isDenseResource(resource: Buffer): boolean {
  return resource.length > LEAST_DENSE_BYTES && elementsAlong(resource, RESOURCE.attributeValues) > MAX_ELEMENTS;
}

/** Whether a valid logs request has a log record, or a resource, with more than `MAX_ELEMENTS`. */
export function isTooDense(request: Buffer): boolean {
  if (request.length <= LEAST_DENSE_BYTES) return false;
  for (const group of childrenOf(request, 1)) {
    if (group.length <= LEAST_DENSE_BYTES) continue;
    if (isDenseResource(childOf(group, 1))) return true;
    for (const record of along(group, GROUP.logRecords)) if (isDenseRecord(record)) return true;
  }
  return false;
}
