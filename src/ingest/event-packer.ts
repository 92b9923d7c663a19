import { type Event, markTruncated, newEvent } from "../event/event.ts";
import { toText } from "../event/formats.ts";
import { LogsEncoder } from "../otlp/encode-logs.ts";
import type { NewRecord } from "../store/record.ts";
import { cutToBytes } from "../system/text.ts";
import type { Intake } from "./intake.ts";

/** About a block. A larger record would compress no better, and cost more to damage. */
const TARGET_BYTES = 60 * 1024;

/** Packs events, in order, into records under the input's batch limit. */
export class EventPacker {
  readonly #intake: Intake;
  readonly #remote: boolean;
  #records: NewRecord[] = [];
  #encoder: LogsEncoder | undefined;

  constructor(intake: Intake, remote: boolean) {
    this.#intake = intake;
    this.#remote = remote;
  }

  add(event: Event): void {
    const { maxBytes } = this.#intake;
    if (this.#encoder?.add(event, Math.min(maxBytes, TARGET_BYTES))) return;
    this.#seal();
    this.#encoder = new LogsEncoder();
    if (this.#encoder.add(event, maxBytes)) return;
    this.#intake.noteTruncated();
    for (const smaller of shrinking(event, maxBytes)) if (this.#encoder.add(smaller, maxBytes)) return;
    this.#intake.tooLarge();
  }

  /** For a record that is ready-made, in its turn among the events. */
  addRecord(record: NewRecord | undefined): void {
    this.#seal();
    if (record) this.#records.push(record);
  }

  take(): NewRecord[] {
    this.#seal();
    return this.#records.splice(0);
  }

  #seal(): void {
    const encoded = this.#encoder?.finish();
    const record = encoded && this.#intake.prepare("logs", encoded.payload, this.#remote, encoded);
    this.#encoder = undefined;
    if (record) this.#records.push(record);
  }
}

/** Ever smaller forms of an event that is too large: its long texts cut, and at last only the start of its message. */
function* shrinking(event: Event, maxBytes: number): Generator<Event> {
  for (let room = maxBytes; room >= 64; room = Math.floor(room * 0.9) - 64) {
    const cut = (value: Event["message"]): Event["message"] =>
      Buffer.byteLength(toText(value)) > room ? cutToBytes(toText(value), room) : value;
    yield markTruncated({
      ...event,
      message: cut(event.message),
      fields: new Map([...event.fields].map(([key, value]) => [key, cut(value)])),
    });
  }
  const { time, observedTime, severity } = event;
  yield markTruncated({ ...newEvent(cutToBytes(toText(event.message), maxBytes >> 1)), time, observedTime, severity });
}
