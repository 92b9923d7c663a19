// A reader's state as the JSON of its position file. docs/format.md describes the fields.

import { type AccountEntries, emptyAccount } from "../ledger/account.ts";
import { type BySignal, bySignal, type Signal } from "../otlp/signal.ts";
import { type Dropped, sumOf } from "../store/holders.ts";
import type { Sequence } from "../store/record.ts";
import type { BandState } from "./band.ts";
import { isAheadOf, type SignalPosition, spanOf } from "./position.ts";
import type { ReaderState } from "./reader-state.ts";
import type { Span } from "./spans.ts";

/** Many dropped records, summed as one. */
interface SavedDropped {
  items: number;
  unwanted?: number;
  from: string;
  to: string;
}

/** JSON has no integers of 64 bits, so sequences are saved in decimal. */
type Saved<T> = { [Key in keyof T]: Sequence extends T[Key] ? Exclude<T[Key], Sequence> | string : T[Key] };

interface SavedSignalPosition extends Pick<SignalPosition, "items" | "bookmark"> {
  seq: string;
  time?: string;
  writtenOff?: number;
  onlyInMemory?: SavedDropped;
  spans?: Saved<Span>[];
}

export interface SavedReader extends Partial<AccountEntries>, Pick<ReaderState, "signals" | "destination"> {
  stream: string;
  marks: BySignal<SavedSignalPosition>;
  bands?: Saved<BandState>[];
  evicting?: { dropped: SavedDropped; seq: string; items: number };
  /** Set by `ljd forget`. */
  forgotten?: true;
}

export function toSaved(state: ReaderState, stream: bigint): SavedReader {
  const { signals, position, account, destination, evicting } = state;
  const marks = bySignal((signal): SavedSignalPosition => {
    const { seq, items, time, writtenOff, onlyInMemory, bookmark } = position[signal];
    const spans = position[signal].spans?.map((span) => ({
      ...span,
      after: `${span.after}`,
      through: `${span.through}`,
    }));
    return { seq: `${seq}`, items, time: `${time}`, writtenOff, onlyInMemory: summed(onlyInMemory), bookmark, spans };
  });
  const bands = state.bands?.map((band) => ({
    ...band,
    after: `${band.after}`,
    until: band.until?.toString(),
    seq: `${band.seq}`,
  }));
  const { dropped = [], witness } = evicting ?? {};
  const ahead = summed(dropped.filter(({ signal, seq }) => signal === "logs" && isAheadOf(position.logs, seq)));
  const savedEvicting = ahead && witness && { dropped: ahead, seq: `${witness.seq}`, items: witness.items };
  return { stream: `${stream}`, signals, destination, marks, bands, ...account, evicting: savedEvicting };
}

export function fromSaved(saved: SavedReader): ReaderState {
  const { stream, forgotten, signals, destination, marks, bands, evicting, ...account } = saved;
  const position = bySignal((signal): SignalPosition => {
    const { seq, items, time = "0", writtenOff = 0, onlyInMemory, bookmark } = marks[signal];
    const dropped = onlyInMemory ? [asOneRecord(onlyInMemory, signal, BigInt(seq))] : [];
    const spans = marks[signal].spans?.map((span) => ({
      ...span,
      after: BigInt(span.after),
      through: BigInt(span.through),
    }));
    return { seq: BigInt(seq), items, time: BigInt(time), writtenOff, onlyInMemory: dropped, bookmark, spans };
  });
  return {
    signals,
    destination,
    position,
    bands: bands?.map(({ after, until, seq, ...band }) => {
      return {
        ...band,
        after: BigInt(after),
        until: until === undefined ? undefined : BigInt(until),
        seq: BigInt(seq),
      };
    }),
    account: { ...emptyAccount(), ...account },
    evicting: evicting && {
      dropped: [asOneRecord(evicting.dropped, "logs", position.logs.seq)],
      witness: { seq: BigInt(evicting.seq), items: evicting.items },
    },
  };
}

function summed(dropped: Dropped[]): SavedDropped | undefined {
  const gone = dropped.filter(({ isCounted }) => isCounted);
  if (gone.length === 0) return undefined;
  const [from, to] = spanOf(gone);
  return { items: sumOf(gone, "items"), unwanted: sumOf(gone, "unwanted") || undefined, from: `${from}`, to: `${to}` };
}

/** Treats the summed items as one dropped record, the next after `after`. */
function asOneRecord({ items, unwanted, from, to }: SavedDropped, signal: Signal, after: Sequence): Dropped {
  return { signal, seq: after + 1n, items, unwanted, from: BigInt(from), to: BigInt(to), isCounted: true };
}
