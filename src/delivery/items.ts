import { selectItems } from "../otlp/select.ts";
import { itemTimes } from "../otlp/walk.ts";
import { type StoredRecord, signalOf } from "../store/record.ts";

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
export function recordsOf(items: readonly Item[]): StoredRecord[] {
  const indexesByRecord = new Map<StoredRecord, Set<number>>();
  for (const { record, index } of items)
    indexesByRecord.set(record, (indexesByRecord.get(record) ?? new Set()).add(index));
  return [...indexesByRecord].map(([record, indexes]) => {
    if (indexes.size === record.items) return record;
    return { ...record, items: indexes.size, payload: selectItems(record.payload, (index) => indexes.has(index)) };
  });
}
