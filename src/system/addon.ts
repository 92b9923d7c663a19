import { loadAddon } from "#addon-loader";

/** Fills `to` from `from`. Returns the length written, or -1 if the input is invalid or does not fit. */
type Transform = (from: Uint8Array, to: Uint8Array) => number;

export interface MappedFile {
  /** Fills `into`. Bytes that are cut off come as zeros. It throws if any cannot be read. */
  read(into: Uint8Array, position: number): void;
  unmap(): void;
}

export interface ZstdDecoder {
  /** Throws if the stream is damaged, or needs a larger window than the decoder was allowed. */
  decode(from: Uint8Array, to: Uint8Array): { read: number; written: number; endsFrame: boolean };
  free(): void;
}

export interface PluginFacts {
  isActive: boolean;
  /** A required function that it lacks. */
  missing?: string;
  /** The rest are from its descriptor, if it has one. */
  major?: number;
  minor?: number;
  name?: string;
  displayName?: string;
}

/** A failure is the plugin's own message; success is an empty one. */
export interface PluginContext {
  feed(bytes: Uint8Array): string;
  /** Starts the plugin's thread, which frees the context at its end. `notify` gets nothing for records, and at last the outcome. */
  fetch(notify: (failure?: string) => void): void;
  /** What it has called back with since the last take. */
  take(): Buffer;
  free(): void;
}

export interface Datagrams {
  /** What has come from this device, and what has come from others. */
  take(): { local: Buffer; remote: Buffer };
  /** Has `notify` called once, when this much is queued. Returns false instead if that much is there already. */
  notifyAt(bytes: number): boolean;
  /** `shed` found the queue full since the last call; `kernelDrops` is the socket's count from the start. */
  losses(): { shed: number; kernelDrops: number };
  stop(): void;
}

export type LineRules = [format: number, framing: number, maxBytes: number, host?: Buffer, tag?: Buffer, path?: Buffer];

export interface Addon {
  /** CRC-32C of a range, continuing from `soFar` (0 to begin). */
  crc32c(bytes: Uint8Array, start: number, end: number, soFar: number): number;
  lz4Compress: Transform;
  lz4Decompress: Transform;
  zstdCompress: Transform;
  zstdDecompress: Transform;
  ZstdDecoder: new (maxWindowLog2: number) => ZstdDecoder;
  /** Validates a protobuf message by the table of src/otlp/walk.ts, and fills in `summary`. It gives the fault, if any. */
  walk(
    table: Buffer,
    message: number,
    bytes: Uint8Array,
    summary: Buffer,
  ): { what: string; message: number; field: number } | undefined;
  /** Adds a request of logs to the `survey` of src/otlp/survey.ts. It gives false if the request is malformed. */
  surveyLogs(request: Uint8Array, survey: Buffer): boolean;
  /** Fills in the report of src/store/format/outline.ts. It gives false for a segment that has no outline. */
  outlineSegment(path: string, report: Buffer): boolean;
  /** True only if it is certain that no block of logs in the segment contains these bytes, once unpacked. */
  segmentLacks(path: string, needle: Buffer): boolean;

  /** A `Transcoder` for the entries of Fluent's forward protocol. */
  transcodeFluent(
    entries: Buffer,
    into: Buffer,
    summary: Buffer,
    now: bigint,
    tag: string,
    messageKeys: readonly string[],
    levelKeys: readonly string[],
    severityOf: (key: string, level: string | bigint) => number,
  ): void;
  /** One for lines. `timeOf` is asked for the start of each minute that they name. */
  transcodeLines(
    text: Buffer,
    into: Buffer,
    summary: Buffer,
    now: bigint,
    timeOf: (text: string) => bigint | undefined,
    rules: LineRules,
  ): void;
  /** Of the first value; -1 if that is broken or not all there. */
  messagePackLength(bytes: Buffer): number;

  /** Writes, and syncs if asked, off the event loop. `bytes` must not change meanwhile. */
  write(fd: number, bytes: Uint8Array, position: number, sync: boolean): Promise<void>;
  MappedFile: new (fd: number) => MappedFile;
  /** Loads the library, which runs its code. */
  describePlugin(path: string): PluginFacts;
  PluginContext: new (path: string) => PluginContext;
  /** Whether the path names this open file. Node's `stat` takes ten times as long, and this runs for each commit. */
  isFileAt(fd: number, path: string): boolean;
  /** False if another process holds the lock. It ends when `fd` is closed, however the process ends. */
  tryLock(fd: number): boolean;
  /** The same for one byte of a directory, so that one directory can have many locks. */
  tryLockByte(fd: number, offset: number): boolean;
  /** A descriptor of the directory as it would be with nothing mounted inside it; -1 if we may not have one. */
  openWithoutMounts(path: string): number;
  /** Calls back on these inotify events, and when anything is mounted or unmounted. Closing the result ends it. */
  watchNames(watches: [path: string, mask: number][], notify: () => void): number;
  /** An inotify instance that lasts as long as the process, and does not keep it alive. `notify` gets its raw events. */
  openInotify(notify: (events: Buffer) => void): number;
  /** Gives the watch's number, which is the same for each path of one directory. */
  addWatch(inotify: number, path: string, mask: number): number;
  removeWatch(inotify: number, watch: number): void;
  /** What the kernel has taken for a TCP socket and the peer has yet to acknowledge. */
  unacknowledgedBytes(fd: number): number;
  /** What the kernel has received for a socket, and nobody has read yet. */
  unreadBytes(fd: number): number;
  /** `host` is an address, or with port -1 a Unix socket's path. Each gives a descriptor that does not block. */
  bindDatagram(host: string, port: number): number;
  /** With `device`, the socket can send only by the interface of that name (SO_BINDTODEVICE). */
  connectDatagram(host: string, port: number, device?: string): number;
  /** The same for a TCP socket of IP version 4 or 6, which has yet to be connected. */
  openStreamSocket(family: number, device?: string): number;
  /** Closing this TCP socket will discard what it has not sent. */
  resetOnClose(fd: number): void;
  /**
   * Ends a TCP connection that is bound to `device`, and discards what it has not sent. Gives a second descriptor, or -1.
   * Until that is closed, the peer's late packets are answered only by `device`.
   */
  endQuietly(fd: number, device: string): number;
  /** The name of the interface that the route to an IP address leaves by. Undefined if there is no route. */
  interfaceToward(address: string): string | undefined;
  /** Calls back after interfaces, addresses or routes change. It lasts as long as the process, and does not keep it alive. */
  watchRoutes(notify: () => void): void;
  localPort(fd: number): number;
  /** Receives into a queue, on a thread of its own. */
  Datagrams: new (
    fd: number,
    notify: () => void,
  ) => Datagrams;
  whenReadable(fd: number, notify: () => void): void;
  /** Where a hole in a sparse file ends; negative if it runs to the end. */
  nextData(fd: number, offset: number): number;
  /** Undefined if `run` was stopped for using more processor time than that. It must have no side effects. */
  callWithin<T>(milliseconds: number, run: (text: string) => T, text: string): T | undefined;
  /** Seconds that local time is ahead of UTC, at a time in Unix seconds. */
  localOffset(seconds: number): number;
  exitAtOnce(status: number): never;
  /** A descriptor that becomes readable when the wall clock is set; -1 if there is none to be had. */
  openClockAlarm(): number;
  isClockSynchronized(): boolean;
  /** Time since boot, suspension included. */
  uptimeMs(): number;
  /** Collects all garbage, and gives what is then free back to the system. It takes some milliseconds. */
  shedMemory(): void;
  /** A part of a file, which must be ASCII, as a string that is mapped and not copied. It is never unmapped. */
  mapText(fd: number, position: number, length: number): string;
  /** Gives the pages that malloc has free back to the system. */
  trimMemory(): void;
}

let loaded: Addon | undefined;
const lastResorts: string[] = [];

/** On a read-only root with noexec temporary directories, the data directory is the only place to unpack it. */
export function allowUnpackingIn(directory: string): void {
  if (!lastResorts.includes(directory)) lastResorts.push(directory);
}

/** Loaded on first use, so that `ljd --help` and `ljd check` work where it cannot be. */
export function addon(): Addon {
  loaded ??= loadAddon(lastResorts) as Addon;
  return loaded;
}

/** The CRC-32C of all these bytes, or of this text as UTF-8. */
export function checksumOf(data: Uint8Array | string): number {
  const bytes = typeof data === "string" ? Buffer.from(data) : data;
  return addon().crc32c(bytes, 0, bytes.length, 0);
}

/** A normal exit waits for every thread, and one may be stuck in a name lookup, a write to a pipe or a plugin. */
export function exit(status: number): never {
  return loaded ? loaded.exitAtOnce(status) : process.exit(status);
}
