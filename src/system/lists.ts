/** Returns whether it was there. The last item takes its place, so the order is not kept. */
export function removeFrom<T>(list: T[], item: T): boolean {
  const index = list.indexOf(item);
  if (index < 0) return false;
  const last = list.pop() as T;
  if (index < list.length) list[index] = last;
  return true;
}
