import { timeOf } from "../event/event.ts";
import { type Query, spanTestOf } from "../event/query.ts";
import type { Survey } from "../otlp/survey.ts";
import { type Outline, outlineOfSegment } from "../store/format/outline.ts";
import type { Spool } from "../store/spool/spool.ts";
import { BackwardWalk, ForwardWalk, type Located } from "./block-walk.ts";
import type { Line, LinePlace, Visit } from "./line.ts";
import { Progress, type ReadOptions } from "./progress.ts";
import { SpoolScan, type TakeSurvey } from "./spool-scan.ts";
import { type Span, Volume } from "./volume.ts";

export interface LineOptions extends ReadOptions {
  /** The read begins next to this line, and leaves it out. */
  from?: LinePlace;
}

export interface VolumeOptions extends Pick<ReadOptions, "stop"> {
  /** The newest blocks are counted first, and `soFar` is the volume that is being filled. */
  onProgress?(fraction: number, soFar: Volume): void;
}

/** Each call gives the lines that were stored between the call before and the archive's latest `refresh`. */
export type Follower = (options?: Omit<ReadOptions, "direction">) => AsyncGenerator<Line[]>;

export interface HeaderVisitor {
  add(located: Located): void;
  /** Is offered a whole segment that has no reboot and no damaged header. If it returns true, those headers are passed over. */
  takeOutline?(outline: Outline, spool: Spool): boolean;
}

/**
 * A read-only view of the spools at a path, whether a daemon is writing to them or not. Lines come in the order of
 * their arrival, one spool after another. Several reads may run at once.
 */
export class Archive {
  /** The directory or the file, for a caller that watches it for changes. */
  readonly path: string;
  /** In the order of their names. */
  spools: readonly Spool[];
  readonly #find: () => Spool[];

  constructor(path: string, find: () => Spool[]) {
    this.path = path;
    this.#find = find;
    this.spools = find();
  }

  /** Takes in what has been written or deleted since. */
  refresh(): void {
    this.spools = this.#find().map((found) => this.spools.find(({ name }) => name === found.name) ?? found);
    for (const spool of this.spools) spool.refresh();
  }

  /** Closes the open files, so that deleted segments free their space. They open again when needed. */
  close(): void {
    for (const spool of this.spools) spool.close();
  }

  /** No list is empty. */
  lines(query: Query, options: LineOptions = {}): AsyncGenerator<Line[]> {
    return this.#read(this.#scans(query, options), options);
  }

  /** For counting. It is many times quicker than `lines`, since it decodes only what `visit` looks at. */
  async visit(query: Query, visit: Visit, options: ReadOptions = {}, takeSurvey?: TakeSurvey): Promise<void> {
    for await (const [scan, located] of this.#blocksToRead(this.#scans(query, options), options, takeSurvey))
      scan.visitLinesIn(located, visit);
  }

  /** The first call of the result gives the lines after `from`, or after the present end of each spool, or all of them. */
  follow(query: Query, from?: LinePlace | "end"): Follower {
    const startIn = ({ name, segments }: Spool): LinePlace | undefined => {
      if (from === undefined || (from !== "end" && name > from.spool)) return undefined;
      if (from !== "end" && name === from.spool) return from;
      const seq = segments.findLast(({ lastSeq }) => lastSeq > 0n)?.lastSeq ?? 0n;
      return { spool: name, seq, index: Number.POSITIVE_INFINITY };
    };
    const scans = new Map(this.spools.map((spool) => [spool, new SpoolScan(spool, query, "forward", startIn(spool))]));
    return (options = {}) => {
      for (const scan of scans.values()) scan.refresh();
      for (const spool of this.spools) if (!scans.has(spool)) scans.set(spool, new SpoolScan(spool, query, "forward"));
      return this.#read([...scans.values()], options);
    };
  }

  /** Shows the header of each block, of every signal, and the damage between them. No body is read, or checked. */
  async visitHeaders(visitor: HeaderVisitor, options: ReadOptions = {}): Promise<void> {
    const progress = new Progress(this.spools, options);
    for (const spool of this.#inOrder(options)) {
      const walk = options.direction === "backward" ? new BackwardWalk(spool, undefined) : new ForwardWalk(spool, 0n);
      while (!progress.isStopped) {
        const ahead = visitor.takeOutline && walk.segmentAhead();
        const outline = ahead && outlineOfSegment(ahead.path);
        if (outline && visitor.takeOutline?.(outline, spool)) {
          walk.pass(ahead);
          if (progress.isTurnDue) await progress.turn(ahead);
          continue;
        }
        const located = walk.next();
        if (!located) break;
        visitor.add(located);
        if (progress.isTurnDue) await progress.turn(located.segment, located.header.offset);
      }
    }
    progress.finish();
  }

  /** From the earliest to the latest corrected time of the lines that the query finds. Undefined if there are none. */
  async span(query: Query = {}, options: ReadOptions = {}): Promise<Span | undefined> {
    let span: Span | undefined;
    const widen = (since: bigint, until = since): void => {
      span ??= { since, until };
      if (since < span.since) span.since = since;
      if (until > span.until) span.until = until;
    };
    const isInSpan = spanTestOf(query);
    const takeSurvey = ({ earliest, latest }: Survey): boolean => {
      const isAllWanted = !query.severity && isInSpan(earliest) && isInSpan(latest);
      if (isAllWanted) widen(earliest, latest);
      return isAllWanted;
    };
    await this.visit(query, (line) => widen(timeOf(line)), options, takeSurvey);
    return span;
  }

  /**
   * Counts the query's lines by severity and time. `span` can supply the two ends. Unless the query names a text or a
   * source, most blocks are counted from their headers.
   */
  async volume(
    query: Query & { since: string; until: string },
    buckets: number,
    options: VolumeOptions = {},
  ): Promise<Volume> {
    const volume = new Volume({ since: BigInt(query.since), until: BigInt(query.until) }, buckets);
    const onProgress = (fraction: number): void => options.onProgress?.(fraction, volume);
    const reading: ReadOptions = { direction: "backward", stop: options.stop, onProgress };
    const takeSurvey = (survey: Survey): boolean => volume.addSurvey(survey, query.severity);
    await this.visit(query, (line) => volume.addLine(line), reading, takeSurvey);
    return volume;
  }

  #inOrder({ direction }: ReadOptions): readonly Spool[] {
    return direction === "backward" ? [...this.spools].reverse() : this.spools;
  }

  #scans(query: Query, options: LineOptions): SpoolScan[] {
    const { direction = "forward", from } = options;
    const spools = this.#inOrder(options);
    const first = spools.findIndex(({ name }) => name === from?.spool);
    return spools
      .slice(Math.max(0, first))
      .map((spool) => new SpoolScan(spool, query, direction, spool.name === from?.spool ? from : undefined));
  }

  async *#read(scans: SpoolScan[], options: ReadOptions): AsyncGenerator<Line[]> {
    for await (const [scan, located] of this.#blocksToRead(scans, options)) yield* scan.linesIn(located);
  }

  async *#blocksToRead(
    scans: SpoolScan[],
    options: ReadOptions,
    takeSurvey?: TakeSurvey,
  ): AsyncGenerator<[SpoolScan, Located]> {
    const progress = new Progress(this.spools, options);
    for (const scan of scans) {
      while (!progress.isStopped) {
        const passed = scan.passSegment(takeSurvey);
        if (passed && progress.isTurnDue) await progress.turn(passed);
        if (passed) continue;
        const located = scan.nextBlock();
        if (!located) break;
        if (scan.mustRead(located, takeSurvey)) yield [scan, located];
        if (progress.isTurnDue) await progress.turn(located.segment, located.header.offset);
      }
    }
    progress.finish();
  }
}
