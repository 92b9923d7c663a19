// Turns a sink's `order` into the sources from which its route reads a store.
import { SEVERITY } from "../event/severity.ts";
import { HIGHEST_SEVERITY } from "../otlp/walk.ts";
import { markedBy } from "../readers/position.ts";
import type { Reader } from "../readers/reader.ts";
import { firstRecordOf, type RecordStream } from "../store/store.ts";
import { BandSource, surveyBacklog, withoutBands } from "./band-source.ts";
import { HoleSource } from "./hole-source.ts";
import type { LeadingSource, Route } from "./route.ts";
import type { RouteConfig } from "./route-config.ts";
import type { Source } from "./source.ts";
import { StoreSource } from "./store-source.ts";

/** Fatals have a band of their own, since a backlog may have more errors than can be sent in a moment. */
function bandsFor({ order, budget, batching }: RouteConfig): { least: number; most: number }[] {
  // A reserve is of no use to errors that wait behind the backlog.
  if (order !== "errors-first" && !budget?.reserve) return [];
  const fatals = { least: Math.max(SEVERITY.fatal, batching.urgentSeverity), most: HIGHEST_SEVERITY };
  const errors = { least: batching.urgentSeverity, most: SEVERITY.fatal - 1 };
  return errors.least <= errors.most ? [fatals, errors] : [fatals];
}

/** Whether `newest-first` has delivered any record, or a part of one, before an older one. */
function hasGoneAhead(store: RecordStream, reader: Reader): boolean {
  const { seq, spans = [], bookmark } = reader.state.position.logs;
  const marked = markedBy(bookmark);
  return spans.length > 0 || (marked > seq && marked > (firstRecordOf(store.read(seq, "logs"))?.seq ?? marked));
}

/** Has the route deliver the store's records as they come, until it is stopped. */
export function follow(route: Route, store: RecordStream, reader: Reader): Promise<void> {
  const { config } = route.prepared;
  reader.arrangeBands(route.signals.includes("logs") ? bandsFor(config) : []);
  const { bands } = reader;
  const isNewestFirst = config.order === "newest-first";
  const openLogs = (): Source => {
    const hasHoles = isNewestFirst || hasGoneAhead(store, reader);
    const source = hasHoles
      ? new HoleSource(store, reader, isNewestFirst)
      : new StoreSource(store, reader, "logs", true);
    return bands.length > 0 ? withoutBands(source, bands) : source;
  };
  const leading = bands.map(
    (band, index): LeadingSource => ({
      rank: index === 0 ? "fatals" : "errors",
      newest: () => store.head.last,
      confirmedThrough: () => band.confirmedThrough(),
      open: (onProgress) => new BandSource(store, band, onProgress),
    }),
  );
  if (bands.length > 0) void surveyBacklog(store, bands, route.stopping);
  return route.deliver(
    (signal) => (signal === "logs" ? openLogs() : new StoreSource(store, reader, signal, true)),
    leading,
  );
}
