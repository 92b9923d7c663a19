// The messages of opentelemetry-proto, as one table that drives both the validating walk and the JSON reader.
import { DELIMITED, FIXED32, FIXED64, VARINT } from "./protobuf.ts";
import type { BySignal } from "./signal.ts";

/** Messages may nest this deep: the limit of the stock protobuf decoders, and about 30 levels of maps. */
export const MAX_DEPTH = 100;

const WIRE_TYPES = {
  string: DELIMITED,
  bytes: DELIMITED,
  id: DELIMITED,
  bool: VARINT,
  enum: VARINT,
  uint32: VARINT,
  sint32: VARINT,
  int64: VARINT,
  uint64: VARINT,
  fixed32: FIXED32,
  fixed64: FIXED64,
  sfixed64: FIXED64,
  double: FIXED64,
} as const;

export type Scalar = keyof typeof WIRE_TYPES;

/** What the walk takes note of. */
export const ROLES = [undefined, "item", "time", "observed-time", "severity"] as const;
type Role = (typeof ROLES)[number];

export interface Field {
  name: string;
  number: number;
  wireType: number;
  repeated: boolean;
  /** Exactly one of these two is set. */
  scalar: Scalar | undefined;
  message: Message | undefined;
  role: Role;
}

export interface Message {
  /** Its place in `MESSAGES`, from 1. */
  id: number;
  name: string;
  byNumber: (Field | undefined)[];
  byName: Map<string, Field>;
}

type Declaration = Record<string, [number: number, type: string, role?: Role]>;

const POINT_TIMES: Declaration = { startTimeUnixNano: [2, "fixed64"], timeUnixNano: [3, "fixed64", "time"] };

const DECLARATIONS: Record<string, Declaration> = {
  AnyValue: {
    stringValue: [1, "string"],
    boolValue: [2, "bool"],
    intValue: [3, "int64"],
    doubleValue: [4, "double"],
    arrayValue: [5, "ArrayValue"],
    kvlistValue: [6, "KeyValueList"],
    bytesValue: [7, "bytes"],
  },
  ArrayValue: { values: [1, "AnyValue[]"] },
  KeyValueList: { values: [1, "KeyValue[]"] },
  KeyValue: { key: [1, "string"], value: [2, "AnyValue"] },
  Scope: {
    name: [1, "string"],
    version: [2, "string"],
    attributes: [3, "KeyValue[]"],
    droppedAttributesCount: [4, "uint32"],
  },
  Resource: { attributes: [1, "KeyValue[]"], droppedAttributesCount: [2, "uint32"], entityRefs: [3, "EntityRef[]"] },
  EntityRef: {
    schemaUrl: [1, "string"],
    type: [2, "string"],
    idKeys: [3, "string[]"],
    descriptionKeys: [4, "string[]"],
  },

  LogsRequest: { resourceLogs: [1, "ResourceLogs[]"] },
  ResourceLogs: { resource: [1, "Resource"], scopeLogs: [2, "ScopeLogs[]"], schemaUrl: [3, "string"] },
  ScopeLogs: { scope: [1, "Scope"], logRecords: [2, "LogRecord[]", "item"], schemaUrl: [3, "string"] },
  LogRecord: {
    timeUnixNano: [1, "fixed64", "time"],
    severityNumber: [2, "enum", "severity"],
    severityText: [3, "string"],
    body: [5, "AnyValue"],
    attributes: [6, "KeyValue[]"],
    droppedAttributesCount: [7, "uint32"],
    flags: [8, "fixed32"],
    traceId: [9, "id"],
    spanId: [10, "id"],
    observedTimeUnixNano: [11, "fixed64", "observed-time"],
    eventName: [12, "string"],
  },

  TracesRequest: { resourceSpans: [1, "ResourceSpans[]"] },
  ResourceSpans: { resource: [1, "Resource"], scopeSpans: [2, "ScopeSpans[]"], schemaUrl: [3, "string"] },
  ScopeSpans: { scope: [1, "Scope"], spans: [2, "Span[]", "item"], schemaUrl: [3, "string"] },
  Span: {
    traceId: [1, "id"],
    spanId: [2, "id"],
    traceState: [3, "string"],
    parentSpanId: [4, "id"],
    name: [5, "string"],
    kind: [6, "enum"],
    startTimeUnixNano: [7, "fixed64", "time"],
    endTimeUnixNano: [8, "fixed64"],
    attributes: [9, "KeyValue[]"],
    droppedAttributesCount: [10, "uint32"],
    events: [11, "SpanEvent[]"],
    droppedEventsCount: [12, "uint32"],
    links: [13, "SpanLink[]"],
    droppedLinksCount: [14, "uint32"],
    status: [15, "SpanStatus"],
    flags: [16, "fixed32"],
  },
  SpanEvent: {
    timeUnixNano: [1, "fixed64"],
    name: [2, "string"],
    attributes: [3, "KeyValue[]"],
    droppedAttributesCount: [4, "uint32"],
  },
  SpanLink: {
    traceId: [1, "id"],
    spanId: [2, "id"],
    traceState: [3, "string"],
    attributes: [4, "KeyValue[]"],
    droppedAttributesCount: [5, "uint32"],
    flags: [6, "fixed32"],
  },
  SpanStatus: { message: [2, "string"], code: [3, "enum"] },

  MetricsRequest: { resourceMetrics: [1, "ResourceMetrics[]"] },
  ResourceMetrics: { resource: [1, "Resource"], scopeMetrics: [2, "ScopeMetrics[]"], schemaUrl: [3, "string"] },
  ScopeMetrics: { scope: [1, "Scope"], metrics: [2, "Metric[]", "item"], schemaUrl: [3, "string"] },
  Metric: {
    name: [1, "string"],
    description: [2, "string"],
    unit: [3, "string"],
    gauge: [5, "Gauge"],
    sum: [7, "Sum"],
    histogram: [9, "Histogram"],
    exponentialHistogram: [10, "ExponentialHistogram"],
    summary: [11, "Summary"],
    metadata: [12, "KeyValue[]"],
  },
  Gauge: { dataPoints: [1, "NumberPoint[]"] },
  Sum: { dataPoints: [1, "NumberPoint[]"], aggregationTemporality: [2, "enum"], isMonotonic: [3, "bool"] },
  Histogram: { dataPoints: [1, "HistogramPoint[]"], aggregationTemporality: [2, "enum"] },
  ExponentialHistogram: { dataPoints: [1, "ExponentialPoint[]"], aggregationTemporality: [2, "enum"] },
  Summary: { dataPoints: [1, "SummaryPoint[]"] },
  NumberPoint: {
    ...POINT_TIMES,
    asDouble: [4, "double"],
    exemplars: [5, "Exemplar[]"],
    asInt: [6, "sfixed64"],
    attributes: [7, "KeyValue[]"],
    flags: [8, "uint32"],
  },
  HistogramPoint: {
    ...POINT_TIMES,
    count: [4, "fixed64"],
    sum: [5, "double"],
    bucketCounts: [6, "fixed64[]"],
    explicitBounds: [7, "double[]"],
    exemplars: [8, "Exemplar[]"],
    attributes: [9, "KeyValue[]"],
    flags: [10, "uint32"],
    min: [11, "double"],
    max: [12, "double"],
  },
  ExponentialPoint: {
    attributes: [1, "KeyValue[]"],
    ...POINT_TIMES,
    count: [4, "fixed64"],
    sum: [5, "double"],
    scale: [6, "sint32"],
    zeroCount: [7, "fixed64"],
    positive: [8, "Buckets"],
    negative: [9, "Buckets"],
    flags: [10, "uint32"],
    exemplars: [11, "Exemplar[]"],
    min: [12, "double"],
    max: [13, "double"],
    zeroThreshold: [14, "double"],
  },
  Buckets: { offset: [1, "sint32"], bucketCounts: [2, "uint64[]"] },
  SummaryPoint: {
    ...POINT_TIMES,
    count: [4, "fixed64"],
    sum: [5, "double"],
    quantileValues: [6, "Quantile[]"],
    attributes: [7, "KeyValue[]"],
    flags: [8, "uint32"],
  },
  Quantile: { quantile: [1, "double"], value: [2, "double"] },
  Exemplar: {
    timeUnixNano: [2, "fixed64"],
    asDouble: [3, "double"],
    spanId: [4, "id"],
    traceId: [5, "id"],
    asInt: [6, "sfixed64"],
    filteredAttributes: [7, "KeyValue[]"],
  },
};

const isScalar = (type: string): type is Scalar => type in WIRE_TYPES;
const linked = new Map<string, Message>();

function link(messageName: string): Message {
  const known = linked.get(messageName);
  if (known) return known;
  const message: Message = {
    id: linked.size + 1,
    name: messageName,
    byNumber: [],
    byName: new Map(),
  };
  linked.set(messageName, message);
  for (const [name, [number, declared, role]] of Object.entries(DECLARATIONS[messageName] as Declaration)) {
    const type = declared.replace("[]", "");
    const field: Field = {
      name,
      number,
      wireType: isScalar(type) ? WIRE_TYPES[type] : DELIMITED,
      repeated: type !== declared,
      scalar: isScalar(type) ? type : undefined,
      message: isScalar(type) ? undefined : link(type),
      role,
    };
    message.byNumber[number] = field;
    message.byName.set(name, field);
  }
  return message;
}

export const REQUEST: BySignal<Message> = {
  logs: link("LogsRequest"),
  metrics: link("MetricsRequest"),
  traces: link("TracesRequest"),
};

export const MESSAGES: Message[] = [...linked.values()];
