// Reads what native/addon/plugin_records.cc has copied out of a plugin's callbacks.
import { type Event, type Fields, newEvent, type Value } from "../../event/event.ts";
import { numberOf, valueFromJson } from "../../event/json.ts";
import type { Intake } from "../../ingest/intake.ts";
import { Refusal } from "../../ingest/refusal.ts";
import { LOG_RECORD } from "../../otlp/encode-logs.ts";
import { eventOfResource } from "../../otlp/log-parts.ts";
import { DELIMITED, tag, writeMessage } from "../../otlp/protobuf.ts";
import { writeAttribute } from "../../otlp/values.ts";
import { HIGHEST_SEVERITY } from "../../otlp/walk.ts";
import { type NewRecord, typeOfCode } from "../../store/record.ts";
import { ByteReader, ByteWriter } from "../../system/bytes.ts";
import { nanosecondsOf } from "../../system/clock.ts";

const LOG_ENTRY = "L".charCodeAt(0);
const ATTRIBUTE_TYPES = ["string", "integer", "list", "json", "sender"] as const;
const NOTHING = new Uint8Array(0);

export interface Sender {
  host: string;
  remote: boolean;
}

/** Turns one context's callbacks into events and records. */
export class PluginRecords {
  readonly #intake: Intake;
  readonly #sender: Sender;
  readonly #refused: (refusal: Refusal) => void;
  #latestOrigin: { bytes: Buffer; template: Event } | undefined;

  constructor(intake: Intake, sender: Sender, refused: (refusal: Refusal) => void) {
    this.#intake = intake;
    this.#sender = sender;
    this.#refused = refused;
  }

  /** Events in a row come together; a ready-made record comes alone. */
  *read(entries: Buffer): Generator<Event[] | NewRecord> {
    const now = nanosecondsOf(this.#intake.clock.wallMs());
    const events: Event[] = [];
    for (const reader = new ByteReader(entries); !reader.done; ) {
      const isEvent = reader.byte() === LOG_ENTRY;
      if (isEvent) events.push(this.#event(reader, now));
      const record = isEvent ? undefined : this.#generic(reader);
      if (record) yield* [events.splice(0), record];
    }
    yield events;
  }

  #generic(reader: ByteReader): NewRecord | undefined {
    const [type, time, payload] = [typeOfCode(reader.varint()), reader.bigVarint(), reader.prefixed()];
    try {
      if (!type) throw new Refusal("malformed", "a record has an unknown type");
      return this.#intake.prepare(type, payload, this.#sender.remote, time);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.#refused(error);
      return undefined;
    }
  }

  #event(reader: ByteReader, now: bigint): Event {
    const bytes = reader.prefixed();
    if (!this.#latestOrigin?.bytes.equals(bytes))
      this.#latestOrigin = { bytes, template: this.#origin(new ByteReader(bytes)) };
    const event = newEvent(null, this.#latestOrigin.template);
    event.time = reader.bigVarint() || now;
    event.observedTime = now;
    const severity = reader.varint();
    event.severity = severity <= HIGHEST_SEVERITY ? severity : 0;
    event.severityText = reader.text();
    event.message = reader.text();
    const eventName = reader.text();
    if (eventName) event.otherFields = new ByteWriter().byte(LOG_RECORD.eventName).text(eventName).written();
    event.fields = this.#attributes(reader);
    return event;
  }

  #origin(reader: ByteReader): Event {
    const [service, scopeName] = [reader.text(), reader.text()];
    const template = eventOfResource(this.#attributes(reader));
    const scope = new ByteWriter();
    writeMessage(scope, 1, () => {
      scope.byte(tag(1, DELIMITED)).text(scopeName || (service ? "" : "lj-ingest-plugin"));
      for (const [key, value] of this.#attributes(reader)) writeAttribute(scope, 3, key, value);
    });
    template.service = service || template.service;
    template.envelope = { resource: NOTHING, group: NOTHING, scope: scope.written() };
    return template;
  }

  #attributes(reader: ByteReader): Fields {
    const fields: Fields = new Map();
    for (let left = reader.varint(); left > 0; left--)
      fields.set(reader.text(), this.#value(reader.varint(), reader.text()));
    return fields;
  }

  /** A value that is not of its stated type is kept as text. */
  #value(typeCode: number, text: string): Value {
    const type = ATTRIBUTE_TYPES[typeCode];
    if (type === "integer") return typeof numberOf(text) === "bigint" ? BigInt(text) : text;
    if (type === "list") return text === "" ? [] : text.split(",").map((each) => each.trim());
    if (type === "sender") return this.#sender.host;
    try {
      return type === "json" ? valueFromJson(text) : text;
    } catch {
      return text;
    }
  }
}
