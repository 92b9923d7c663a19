import { dirname } from "node:path";
import type { Sequence } from "../store/record.ts";
import { messageOf } from "../system/errors.ts";
import { type Files, replaceAtomically } from "../system/files.ts";
import { type Log, Trouble } from "../system/log.ts";
import { sleep } from "../system/waiting.ts";
import type { Hello } from "./frames.ts";

/** A crash repeats at most about this much of forwarding. */
const SAVE_INTERVAL_MS = 1000;

export interface Forwarded {
  streamId: bigint | undefined;
  lastSeq: Sequence;
}

/** Undefined if the text is neither form. */
export function parseState(text: string): Forwarded | undefined {
  const values = new Map<string, string>();
  for (const line of text.split(/[\r\n]/).filter((each) => each.trim())) {
    const [, key = "last_seq", value] = /^(?:(\w+) *= *)?(unset|\d{1,20})$/.exec(line.trim().toLowerCase()) ?? [];
    if (value === undefined || (value !== "unset" && BigInt(value) >= 2n ** 64n)) return undefined;
    values.set(key, value);
  }
  const [id = "unset", last = "unset"] = [values.get("stream_id"), values.get("last_seq")];
  return last === "unset" ? undefined : { streamId: id === "unset" ? undefined : BigInt(id), lastSeq: BigInt(last) };
}

export function formatState({ streamId, lastSeq }: Forwarded): string {
  return `stream_id=${streamId ?? "unset"}\nlast_seq=${lastSeq}\n`;
}

/** How far one upstream has been forwarded, kept in `upstream.state-file` if there is one. */
export class BridgeState {
  readonly #files: Files;
  readonly #path: string | undefined;
  readonly #log: Log;
  readonly #trouble: Trouble;
  readonly #closing = new AbortController();
  #state: Forwarded = { streamId: undefined, lastSeq: 0n };
  #savedText: string | undefined;
  #saving: Promise<void> | undefined;

  constructor(files: Files, path: string | undefined, log: Log) {
    this.#files = files;
    this.#path = path;
    this.#log = log;
    this.#trouble = new Trouble(log);
    this.#savedText = path && files.readWhole(path)?.toString();
    if (this.#savedText === undefined) return;
    const saved = parseState(this.#savedText);
    if (saved) this.#state = saved;
    else log.warn(`${path} is ruined; starting again from the oldest record`);
  }

  get lastSeq(): Sequence {
    return this.#state.lastSeq;
  }

  /** Starts over if the hello is of another stream, or of this one gone back in time, as after a restored backup. */
  adopt({ streamId, last }: Hello): void {
    const { streamId: savedId, lastSeq } = this.#state;
    const isBehind = last < lastSeq && (last > 0n || savedId === undefined);
    if (isBehind || (savedId !== undefined && savedId !== streamId)) this.startOver();
    this.#change({ streamId, lastSeq: this.lastSeq });
  }

  startOver(): void {
    this.#log.info("its stream has begun anew; starting from its oldest record");
    this.#change({ streamId: this.#state.streamId, lastSeq: 0n });
  }

  advance(lastSeq: Sequence): void {
    if (lastSeq > this.lastSeq) this.#change({ streamId: this.#state.streamId, lastSeq });
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#saving;
  }

  #change(state: Forwarded): void {
    this.#state = state;
    if (this.#path === undefined || this.#saving || formatState(state) === this.#savedText) return;
    this.#saving = this.#saveWhileChanging(this.#path);
  }

  async #saveWhileChanging(path: string): Promise<void> {
    for (let tried = ""; tried !== formatState(this.#state); await sleep(SAVE_INTERVAL_MS, this.#closing.signal)) {
      tried = formatState(this.#state);
      try {
        await this.#files.makeDirectory(dirname(path));
        await replaceAtomically(this.#files, path, tried);
        this.#savedText = tried;
        this.#trouble.clear(`saving ${path} again`);
      } catch (error) {
        this.#trouble.report(`cannot save its position, so a restart will repeat records: ${messageOf(error)}`);
      }
    }
    this.#saving = undefined;
  }
}
