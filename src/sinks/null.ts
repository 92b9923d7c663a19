import { DELIVERED, defineSink } from "../delivery/sink.ts";
import { SIGNALS } from "../otlp/signal.ts";

export const nullSink = defineSink({
  type: "null",
  about: "Confirms everything and keeps nothing.",
  options: {},
  create: () => ({ signals: SIGNALS, send: async () => DELIVERED, close() {} }),
});
