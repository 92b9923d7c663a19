import { componentName } from "../config/names.ts";
import { prepareSink } from "../delivery/prepared-sink.ts";
import { Route } from "../delivery/route.ts";
import type { RouteConfig, RouteParts } from "../delivery/route-config.ts";
import { SelectingSource, type Selection } from "../delivery/selecting-source.ts";
import { describeItems } from "../delivery/set-aside.ts";
import { describeSetback } from "../delivery/sink.ts";
import { StoreSource } from "../delivery/store-source.ts";
import { NEVER_SAVED } from "../ledger/account.ts";
import { totalLost } from "../ledger/delivery-counts.ts";
import type { Address } from "../net/address.ts";
import type { Signal } from "../otlp/signal.ts";
import { Search } from "../query/search.ts";
import { repairFor } from "../query/stored-times.ts";
import { Reader } from "../readers/reader.ts";
import { stateAtStart } from "../readers/reader-state.ts";
import { otlpUrl } from "../sinks/otlp/otlp.ts";
import { earlierOf } from "../store/record.ts";
import { recover } from "../store/spool/recovery.ts";
import type { Spool } from "../store/spool/spool.ts";
import { SpoolStream } from "../store/spool/spool-cursor.ts";
import type { RecordStream } from "../store/store.ts";
import { systemClock } from "../system/clock.ts";
import { Failure, messageOf, UsageError } from "../system/errors.ts";
import { logAbout, stderrLog } from "../system/log.ts";
import { counted } from "../system/text.ts";
import type { Arguments, Command } from "./command.ts";
import { print } from "./output.ts";
import { showProgress } from "./progress.ts";
import { hasConditions, QUERY_FLAGS, searchFrom } from "./query-arguments.ts";
import { SPOOL_FLAGS } from "./spool-arguments.ts";

/** Failed attempts in a row before a destination is given up. That is about ten seconds of refused connections. */
const PATIENCE = 6;

/** The port in the default of `collector.url`. */
const OTLP_HTTP_PORT = 4318;

export const replay: Command = {
  name: "replay",
  about: "send a stored spool once; changes nothing on disk",
  flags: {
    ...QUERY_FLAGS,
    ...SPOOL_FLAGS,
    dest: { value: "URL", about: "where to send (default: collector.url, or the quarantine's sink)" },
  },
  async run(args) {
    const destinations = destinationsFrom(args);
    const { archive, query } = await searchFrom(args);
    const spool = archive.spools[0] as Spool;
    const search = hasConditions(args) ? new Search(query, repairFor(spool)) : undefined;
    const stream = new SpoolStream(spool, recover(spool).head);
    const start = stream.itemsThrough(0n);
    const jobs = destinations.map((config) => ({
      config,
      reader: new Reader(config.name, stateAtStart(start), stream.head, NEVER_SAVED, stderrLog),
    }));
    const endProgress = await showProgress(spool, () =>
      jobs.map(({ reader }) => reader.confirmedThrough()).reduce(earlierOf),
    );
    const finished = await Promise.all(jobs.map(({ config, reader }) => send(spool, stream, config, reader, search)));
    endProgress();

    let complete = finished.every(Boolean);
    for (const { config, reader } of jobs) {
      const { tally } = reader.state.account;
      const rejected = (tally.lost.rejected ?? 0) + (tally.lost.unconfirmed ?? 0);
      const [refused, missing] = [tally.quarantined + rejected, totalLost(tally) - rejected];
      const rest = [refused > 0 ? `, ${refused} refused` : "", missing > 0 ? `, ${missing} lost to damage` : ""];
      await print([`${config.name}: ${counted(tally.delivered, "item")} delivered${rest.join("")}`]);
      complete &&= refused === 0;
    }
    if (!complete) throw new Failure("not everything was delivered");
  },
};

function destinationsFrom(args: Arguments): RouteConfig[] {
  const url = args.get("dest", otlpUrl);
  const { replaySinks, sinks, inputs, written } = args.config();
  const ownSink = sinks.find(({ name }) => name === args.get("quarantine", componentName));
  if (url) return replaySinks(url);
  if (ownSink) return [ownSink];
  const isDefaultOwnInput =
    written("collector.url") === "[]" &&
    inputs.some(({ options }) => (options as { listen?: Address }).listen?.port === OTLP_HTTP_PORT);
  if (isDefaultOwnInput && !args.has("path"))
    throw new UsageError("give --dest: the default is this daemon's own input, which would store every record again");
  return replaySinks();
}

/** Returns whether it got to the end. */
async function send(
  spool: Spool,
  stream: RecordStream,
  config: RouteConfig,
  reader: Reader,
  search?: Search,
): Promise<boolean> {
  const parts: RouteParts = {
    clock: systemClock(),
    streamId: BigInt(spool.id ?? 0),
    paceMs: 0,
    patience: PATIENCE,
    logOf: (name) => logAbout(name, stderrLog),
    setAsideFor: (_, log) => async (records, cause) =>
      log.warn(`${describeSetback(cause)}; refused ${describeItems(records)} at seq=${records[0]?.seq}`),
  };
  // A quota belongs to the daemon's account, which this command must not write.
  const route = new Route(await prepareSink({ ...config, budget: undefined }, parts), reader, parts);
  reader.state.signals = route.signals;
  try {
    await route.deliver((signal) => {
      const source = new StoreSource(stream, reader, signal, false);
      return search ? new SelectingSource(source, selectionOf(search, signal)) : source;
    });
    return true;
  } catch (error) {
    route.prepared.log.error(`giving up: ${messageOf(error)}`);
    return false;
  } finally {
    await route.stop();
  }
}

/** The conditions speak of log records, so no metric or span meets them. */
function selectionOf(search: Search, signal: Signal): Selection {
  return {
    wantedIn: (record) => Uint32Array.from(signal === "logs" ? search.in(record) : [], ([index]) => index),
    passOver(_, items, fate) {
      fate.skipped += items;
    },
  };
}
