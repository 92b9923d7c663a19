import { type BySignal, bySignal, SIGNALS } from "../../otlp/signal.ts";
import { randomU64 } from "../../system/random.ts";
import { type Extension, totalsAfter } from "../format/block-extension.ts";
import { Head } from "../head.ts";
import { earlierOf, laterOf, type Sequence } from "../record.ts";
import { savedEndOf } from "../state/ledger-file.ts";
import { findPositions, type PositionFile } from "../state/position-file.ts";
import { readDecimal, StreamState } from "../state/stream-state.ts";
import type { Segment, Tail } from "./segment.ts";
import type { Spool } from "./spool.ts";

/** Ids stay below 2^28, so that the varint in each block takes at most four bytes. */
const SPOOL_IDS = 2n ** 28n;

export interface Recovered {
  spool: Spool;
  stream: StreamState;
  head: Head;
  positions: PositionFile[];
  /** The sequences after this one, up to the head, were reserved before a crash and never used. */
  lastUsed: Sequence;
  /** The newest segment that holds a record. */
  newest: { segment: Segment; tail: Tail } | undefined;
  /** Set if the stream ends in a ruined block of this segment, and nothing says how many items that held. */
  uncountedIn: Segment | undefined;
}

/** Finds where the stream ends, from whatever a power cut left. It reads the end of one segment, and writes nothing. */
export function recover(spool: Spool): Recovered {
  const stream = new StreamState(spool);
  spool.id = stream.spoolId;
  const positions = findPositions(spool);
  const head = new Head();
  const raiseTotals = (totals: BySignal<number>): void => {
    for (const signal of SIGNALS) head.totals[signal] = Math.max(head.totals[signal], totals[signal]);
  };

  let newest: Recovered["newest"];
  let damaged = false;
  /** The blocks after the last intact one that were whole once, oldest first. */
  let ruined: { segment: Segment; offset: number; extension?: Extension }[] = [];
  for (const segment of [...spool.segments].reverse()) {
    const tail = segment.tail();
    if (tail.damage) spool.reportDamage(segment, tail.damage);
    damaged ||= tail.damage !== undefined;
    ruined = [...segment.ruinedBlocksIn(tail).map((block) => ({ ...block, segment })), ...ruined];
    if (!tail.last) continue;
    newest = { segment, tail };
    break;
  }
  const lastBlock = newest?.tail.last;
  const lastStored = lastBlock?.records.at(-1)?.seq ?? 0n;
  const { reservation } = stream;
  stream.spoolId ??= lastBlock?.extension?.spoolId ?? Number(randomU64() % SPOOL_IDS);
  spool.id = stream.spoolId;

  for (const block of [lastBlock, ...ruined]) if (block?.extension) raiseTotals(totalsAfter(block.extension));
  if (reservation) raiseTotals(reservation.totals);
  const counted = reservation && savedEndOf(spool, reservation);
  if (counted?.totals) raiseTotals(counted.totals);
  // A header states the running counts before its block, so only the last ruined block can leave them unknown.
  const lastRuined = ruined.at(-1);
  const isKnown = !lastRuined || lastRuined.extension || counted?.covers(lastRuined.segment, lastRuined.offset);
  const uncountedIn = isKnown ? undefined : lastRuined.segment;

  let lastConfirmed = readDecimal(spool, "state") ?? 0n;
  for (const { marks, bands = [] } of positions.flatMap(({ saved }) => saved ?? [])) {
    const furthest = bySignal((signal) => {
      const { seq, items, spans } = marks[signal];
      return spans?.at(-1) ?? { through: seq, to: items };
    });
    const reached = [...SIGNALS.map((signal) => furthest[signal].through), ...bands.map(({ seq }) => seq)];
    lastConfirmed = reached.map(BigInt).reduce(laterOf, lastConfirmed);
    raiseTotals(bySignal((signal) => furthest[signal].to));
    for (const { total = 0 } of bands) raiseTotals({ ...head.totals, logs: total });
  }
  head.last = [lastStored, reservation?.last ?? 0n, lastConfirmed].reduce(laterOf);
  const lastUsed = ruined.length > 0 ? head.last : lastStored || lastConfirmed;

  // Another program does not update our reservation, so once it has written here, the reservation cannot be trusted.
  const anotherWrote = lastBlock !== undefined && !lastBlock.extension;
  const trusted = reservation && !anotherWrote && lastStored <= reservation.last ? reservation : undefined;
  for (const signal of SIGNALS) head.newest[signal] = earlierOf(trusted?.newest[signal] ?? head.last, head.last);
  // Without a reservation, the sequence of a lost record could be used again, so a new stream begins.
  if (!reservation && (damaged || !anotherWrote)) stream.id = randomU64();
  stream.reservation = trusted;
  return { spool, stream, head, positions, newest, lastUsed, uncountedIn };
}
