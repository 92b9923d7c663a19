import { Traffic } from "../net/traffic.ts";
import type { Signal } from "../otlp/signal.ts";
import { messageOf } from "../system/errors.ts";
import type { Log } from "../system/log.ts";
import { atMost } from "../system/waiting.ts";
import type { RouteConfig, RouteParts } from "./route-config.ts";
import type { Sink } from "./sink.ts";

const CLOSE_MS = 1000;

/** A sink that is made and has been given no record yet. Making it is the only step of a route that can fail. */
export interface PreparedSink {
  config: RouteConfig;
  sink: Sink;
  traffic: Traffic;
  log: Log;
}

export async function prepareSink(config: RouteConfig, { logOf, streamId }: RouteParts): Promise<PreparedSink> {
  const [traffic, log] = [new Traffic(config.onlyVia), logOf(config.name)];
  return { config, traffic, log, sink: await config.create({ log, traffic, streamId }) };
}

/** It never rejects, since a sink that cannot close must not stop a reload or a shutdown. */
export async function closeSink({ sink, log }: PreparedSink): Promise<void> {
  try {
    await atMost(CLOSE_MS, Promise.resolve(sink.close()));
  } catch (error) {
    log.warn(`while closing: ${messageOf(error)}`);
  }
}

export function signalsOf({ sink }: PreparedSink): Signal[] {
  return [...new Set(sink.signals)];
}
