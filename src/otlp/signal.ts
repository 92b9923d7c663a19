export const SIGNALS = ["logs", "metrics", "traces"] as const;

export type Signal = (typeof SIGNALS)[number];

export type BySignal<T> = Record<Signal, T>;

export function bySignal<T>(make: (signal: Signal) => T): BySignal<T> {
  return { logs: make("logs"), metrics: make("metrics"), traces: make("traces") };
}

/** What one item of each signal is called. Every count that users see is of items, never of batches. */
export const ITEM_NOUN: BySignal<string> = { logs: "log record", metrics: "metric", traces: "span" };

export const HTTP_PATH: BySignal<string> = bySignal((signal) => `/v1/${signal}`);

export const GRPC_METHOD: BySignal<string> = {
  logs: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
  metrics: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
  traces: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
};
