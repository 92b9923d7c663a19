import { dirname } from "node:path";
import { addon } from "../system/addon.ts";
import { type Files, readIfPossible, writeSynced } from "../system/files.ts";

/** A page each, so that a torn write cannot reach the other copy. */
const SLOT_BYTES = 4096;
export const SLOT_FILE_BYTES = 2 * SLOT_BYTES;

const AT = { crc: 0, generation: 4, length: 10, json: 12 } as const;

/**
 * A small JSON value, kept as two checksummed copies that are overwritten in turn.
 * Saving it needs no new space, so it works on a full disk, and a power cut leaves the old value or the new.
 */
export class SlotFile<Saved> {
  readonly path: string;
  readonly #files: Files;
  #generation = 0;
  #allocated = false;

  constructor(files: Files, path: string) {
    this.#files = files;
    this.path = path;
  }

  /** Undefined if the file is missing or ruined. */
  load(): Saved | undefined {
    const bytes = readIfPossible(this.#files, this.path) ?? Buffer.alloc(0);
    const [newest] = [bytes.subarray(0, SLOT_BYTES), bytes.subarray(SLOT_BYTES, SLOT_FILE_BYTES)]
      .filter((slot) => slot.length === SLOT_BYTES && slot.readUInt32LE(AT.crc) === crcOf(slot))
      .sort((a, b) => generationOf(b) - generationOf(a));
    this.#allocated = newest !== undefined && bytes.length >= SLOT_FILE_BYTES;
    if (!newest) return undefined;
    this.#generation = generationOf(newest);
    return JSON.parse(newest.toString("utf8", AT.json, AT.json + newest.readUInt16LE(AT.length)));
  }

  /** One call at a time. */
  async save(value: Saved): Promise<void> {
    const generation = this.#generation + 1;
    const slot = encodeSlot(generation, Buffer.from(JSON.stringify(value)));
    if (this.#allocated && this.#files.sizeOf(this.path) !== undefined) {
      await writeSynced(this.#files, this.path, slot, (generation % 2) * SLOT_BYTES);
    } else {
      await writeSynced(this.#files, this.path, Buffer.concat([slot, slot]));
      await this.#files.syncDirectory(dirname(this.path));
      this.#allocated = true;
    }
    this.#generation = generation;
  }
}

function encodeSlot(generation: number, json: Buffer): Buffer {
  const slot = Buffer.alloc(SLOT_BYTES);
  slot.set(json, AT.json);
  slot.writeUIntLE(generation, AT.generation, 6);
  slot.writeUInt16LE(json.length, AT.length);
  slot.writeUInt32LE(crcOf(slot), AT.crc);
  return slot;
}

const generationOf = (slot: Buffer): number => slot.readUIntLE(AT.generation, 6);
const crcOf = (slot: Buffer): number => addon().crc32c(slot, AT.generation, SLOT_BYTES, 0);
