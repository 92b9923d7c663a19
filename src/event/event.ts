/** Integers are bigint and doubles are number, so that a value keeps its OTLP type and all its bits. */
export type Value = string | bigint | number | boolean | null | Uint8Array | Value[] | Fields;

/** A Map, so that a name such as `__proto__` is only a name. */
export type Fields = Map<string, Value>;

/** One log record, as people think of it. */
export interface Event {
  /** Unix nanoseconds, or 0 if unknown. */
  time: bigint;
  observedTime: bigint;
  /** OTLP's severity number, or 0 if unknown. */
  severity: number;
  severityText: string;
  message: Value;
  host: string | undefined;
  service: string | undefined;
  tag: string | undefined;
  fields: Fields;
  /** The other resource attributes. Events share this map, so replace it rather than change it. */
  resource: ReadonlyMap<string, Value>;
}

/** The event's keys that OTLP keeps in the resource. */
export const RESOURCE_KEYS = [
  ["host", "host.name"],
  ["service", "service.name"],
  ["tag", "logjet.tag"],
] as const;

const NO_ATTRIBUTES: ReadonlyMap<string, Value> = new Map();

export function newEvent(message: Value = null): Event {
  return {
    time: 0n,
    observedTime: 0n,
    severity: 0,
    severityText: "",
    message,
    host: undefined,
    service: undefined,
    tag: undefined,
    fields: new Map(),
    resource: NO_ATTRIBUTES,
  };
}

/** When it happened, as well as we know. */
export function timeOf(event: Event): bigint {
  return event.time || event.observedTime;
}
