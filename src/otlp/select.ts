import { ByteWriter } from "../system/bytes.ts";
import { DELIMITED, fieldsOf, tag } from "./protobuf.ts";

/** The way down to an item is the same in every signal: request, resource, scope. */
const PATH_TO_ITEMS = [tag(1, DELIMITED), tag(2, DELIMITED), tag(2, DELIMITED)];

/**
 * The request with only the items whose index passes `keep`. Each keeps its resource and scope,
 * and every field that we do not know; a resource or scope that is left with no item is dropped.
 */
export function selectItems(request: Buffer, keep: (index: number) => boolean): Buffer {
  const out = new ByteWriter();
  let index = 0;

  const copy = (message: Buffer, level: number): boolean => {
    let keptAny = false;
    for (const field of fieldsOf(message)) {
      if (field.tag !== PATH_TO_ITEMS[level]) out.raw(field.whole);
      else if (level < PATH_TO_ITEMS.length - 1) {
        const before = out.length;
        const start = out.varint(field.tag).begin();
        if (copy(field.value.prefixed(), level + 1)) {
          out.finish(start);
          keptAny = true;
        } else out.length = before;
      } else if (keep(index++)) {
        out.raw(field.whole);
        keptAny = true;
      }
    }
    return keptAny;
  };

  copy(request, 0);
  return out.written();
}
