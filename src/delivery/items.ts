import { selectItems } from "../otlp/select.ts";
import { itemTimes } from "../otlp/walk.ts";
import { type StoredRecord, signalOf } from "../store/record.ts";
import { addon } from "../system/addon.ts";
import { groupBy } from "../system/lists.ts";

/** A stored record, or some of its items. */
export interface Part extends StoredRecord {
  of?: { record: Part; indexes: number[] };
}

/** `indexes` rise. */
export function partOf(record: Part, indexes: number[]): Part {
  if (indexes.length === record.items) return record;
  const wanted = new Set(indexes);
  const payload = selectItems(record.payload, (index) => wanted.has(index));
  return { ...record, items: indexes.length, payload, of: { record, indexes } };
}

/** The checksum tells apart the records of devices whose spools were cloned from one image. */
export function idOf({ seq, payload }: Part, streamId: bigint): string {
  return [streamId, seq, addon().crc32c(payload, 0, payload.length, 0)].map((n) => n.toString(36)).join("-");
}

export function itemIds(part: Part, streamId: bigint): string[] {
  const ofWhole = part.of && itemIds(part.of.record, streamId);
  if (part.of && ofWhole) return part.of.indexes.map((index) => ofWhole[index] as string);
  const prefix = idOf(part, streamId);
  return Array.from({ length: part.items }, (_, index) => `${prefix}-${index}`);
}

/** One log record, metric or span of a stored record. */
export interface Item {
  record: StoredRecord;
  index: number;
  time: bigint;
}

export function itemsOf(record: StoredRecord): Item[] {
  const times = record.flaw ? [0n] : itemTimes(signalOf(record.type), record.payload);
  return times.map((time, index) => ({ record, index, time: time || record.time }));
}

/** Records that hold just these items, in the order that the items first name them. */
export function recordsOf(items: readonly Item[]): Part[] {
  return [...groupBy(items, ({ record }) => record)].map(([record, own]) =>
    partOf(
      record,
      own.map(({ index }) => index).sort((a, b) => a - b),
    ),
  );
}

/** At least one. Each is taken for its record's average. */
export function firstThatFit(items: Item[], maxBytes: number): Item[] {
  let bytes = 0;
  const end = items.findIndex(({ record }) => {
    bytes += record.payload.length / record.items;
    return bytes > maxBytes;
  });
  return end < 0 ? items : items.slice(0, Math.max(1, end));
}
