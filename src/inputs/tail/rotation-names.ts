const COMPRESSED = /\.(gz|zstd?|xz|bz2|zip|lz4|lzo|lz|lzma|Z)$/;

/** `20250304`, `2025-03-04T10-15-30.000`, `03-04-2025-1`, seconds since 1970, or any other number of six digits or more. */
const DATE = String.raw`(?:\d{4}[-_.]?\d\d|\d\d[-_.]\d\d[-_.]\d{4})[\d._:T-]*Z?`;
const STAMP = String.raw`(?<separator>[._-])(?:(?<date>${DATE})|(?<number>\d{1,5})|old|bak)`;
const STAMP_AT_THE_END = new RegExp(`^(?<stem>.+?)${STAMP}$`);
const STAMP_BEFORE_THE_EXTENSION = new RegExp(String.raw`^(?<stem>.+?)${STAMP}(?<extension>\.[A-Za-z]\w*)$`);

/** What a file's name says about it, if a rotation may have given it that name. */
export interface RotationName {
  /** The name of the log that it would be a generation of. */
  logName: string;
  number?: number;
  date?: string;
  /** The name without its digits and its compression. The generations of one log share it. */
  scheme: string;
  /** `worker-2.log` is more often a log of its own than a generation of `worker.log`. */
  isDoubtful: boolean;
}

export const withoutCompression = (name: string): string => name.replace(COMPRESSED, "");

/** The readings of a name, the likeliest first: `app-2025-03-04.log.gz` is of `app.log`, or of `app-2025-03-04.log`. */
export function readingsOf(name: string): RotationName[] {
  const plain = withoutCompression(name);
  const readings: RotationName[] = [];
  const parts = (STAMP_AT_THE_END.exec(plain) ?? STAMP_BEFORE_THE_EXTENSION.exec(plain))?.groups;
  if (parts) {
    const { stem, separator, date, number, extension = "" } = parts;
    readings.push({
      logName: stem + extension,
      number: number === undefined ? undefined : Number(number),
      date,
      scheme: plain.replace(/\d+/g, ""),
      isDoubtful: extension !== "" && date === undefined && separator !== ".",
    });
  }
  if (plain !== name) readings.push({ logName: plain, scheme: plain, isDoubtful: false });
  return readings;
}
