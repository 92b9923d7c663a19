const NANOSECONDS_PER_SECOND = 1_000_000_000n;

/** UTC, with as many fraction digits as it takes: none, 3, 6 or 9. */
export function toRfc3339(nanoseconds: bigint): string {
  const seconds = new Date(Number(nanoseconds / NANOSECONDS_PER_SECOND) * 1000).toISOString().slice(0, 19);
  const fraction = String(nanoseconds % NANOSECONDS_PER_SECOND)
    .padStart(9, "0")
    .replace(/(000)+$/, "");
  return fraction ? `${seconds}.${fraction}Z` : `${seconds}Z`;
}

const ISO_TIME = /^(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,9})\d*)?)?)? ?(Z|[+-]\d\d:?\d\d)?$/i;

/** ISO 8601, from a bare date up to nanoseconds. Without a zone it is UTC. */
export function fromIso8601(text: string): bigint | undefined {
  const match = ISO_TIME.exec(text);
  if (!match) return undefined;
  const [, year, month, day, hour = "00", minute = "00", second = "00", fraction = "", zone = "Z"] = match;
  const date = `${year}-${month}-${day}`;
  const milliseconds = Date.parse(`${date}T${hour}:${minute}:${second}${zone.toUpperCase()}`);
  // Date.parse would take 30 February for 2 March.
  if (Number.isNaN(milliseconds) || new Date(date).getUTCDate() !== Number(day)) return undefined;
  return BigInt(milliseconds) * 1_000_000n + BigInt(fraction.padEnd(9, "0"));
}
