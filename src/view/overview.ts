// The answers for the side of the page: what happened to the device, and who fills its spool.
import type { Archive } from "../query/archive.ts";
import { historyOf, type Mark } from "../query/marks.ts";
import { servicesOf } from "../query/top.ts";
import type { History, ServiceShare } from "./messages.ts";
import { queryOf } from "./parameters.ts";
import type { Reply } from "./reply.ts";

const MOST_SERVICES = 200;

/** Finding the damage inside blocks takes a read of the whole spool, so it is done once. */
const damageFound = new WeakMap<Archive, Mark[]>();

/** Until it has been asked to be `thorough`, it reads only headers, and so leaves the machine free for the first view. */
export async function answerHistory(archive: Archive, given: URLSearchParams, reply: Reply<History>): Promise<void> {
  const { stop } = reply;
  const isQuick = !given.has("thorough") || damageFound.has(archive);
  const { boots, marks } = await historyOf(archive, { stop, isQuick, onProgress: (share) => reply.progress(share) });
  if (stop.aborted) return;
  if (!isQuick)
    damageFound.set(
      archive,
      marks.filter(({ kind }) => kind === "damage"),
    );
  const texts = new Set(marks.map(({ text }) => text));
  const foundEarlier = damageFound.get(archive)?.filter(({ text }) => !texts.has(text)) ?? [];
  const value = {
    boots: boots.flatMap(({ id, number, fromMs }) => (id && number !== undefined ? { id, number, fromMs } : [])),
    marks: [...marks, ...foundEarlier].sort((a, b) => a.timeMs - b.timeMs),
  };
  await reply.send({ value });
}

export async function answerServices(
  archive: Archive,
  given: URLSearchParams,
  reply: Reply<ServiceShare[]>,
): Promise<void> {
  const services = await servicesOf(archive, queryOf(given), MOST_SERVICES, {
    stop: reply.stop,
    onProgress: (share, soFar) => reply.progress(share, soFar),
  });
  await reply.send({ progress: 1, value: services });
}
