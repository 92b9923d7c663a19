import { faultsOf } from "../store/spool/medium.ts";
import { recover } from "../store/spool/recovery.ts";
import { Space, type SpaceLimits } from "../store/spool/space.ts";
import { Spool, type SpoolLocation } from "../store/spool/spool.ts";
import { SpoolStream } from "../store/spool/spool-cursor.ts";
import { LedgerFile } from "../store/state/ledger-file.ts";
import type { Usage } from "../store/store.ts";
import type { Files } from "../system/files.ts";
import type { Log } from "../system/log.ts";
import { mediumAt } from "../system/mounts.ts";
import { Readers } from "./readers.ts";

/** A spool's state as its files have it, for a command that is not the daemon. It writes nothing by itself. */
export function snapshotOf(files: Files, options: SpoolLocation & SpaceLimits, log: Log) {
  const spool = new Spool(files, options, log);
  const found = recover(spool);
  // Only the daemon may begin a new stream.
  found.stream.id = found.stream.foundId ?? found.stream.id;
  const stream = new SpoolStream(spool, found.head);
  const readers = new Readers(Object.assign(stream, { found }), log);
  const space = new Space(spool, options, () => readers.all.length);
  return {
    spool,
    stream,
    head: found.head,
    readers,
    ledger: new LedgerFile(found, log).ledger,
    usage: (): Usage => ({
      bytes: space.bytes,
      room: space.roomWithout(0),
      ...faultsOf(mediumAt(options.directory), options.directory),
    }),
  };
}
