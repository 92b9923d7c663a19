// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const TERMINAL_CONTROLS = /[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

/** Spells out, as JSON would, every character that could drive a terminal or forge a line. */
export function printable(text: string): string {
  return text.replace(TERMINAL_CONTROLS, (character) =>
    character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** For a stream in which a line ending would start another record. */
export function asOneLine(text: string): string {
  return text.replaceAll("\n", "\\n");
}

/** `1,204`. By hand, since toLocaleString would load megabytes of locale data. */
export function grouped(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** `1,204 records`. */
export function counted(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Roughly: `90 seconds`, `3 days`. */
export function formatDuration(milliseconds: number): string {
  const units = Object.entries({ year: 31_557_600, day: 86_400, hour: 3600, minute: 60 });
  const [unit, seconds] = units.find(([, length]) => milliseconds >= 2000 * length) ?? ["second", 1];
  return counted(Math.round(milliseconds / 1000 / seconds), unit);
}

export function shortened(text: string, length: number): string {
  return text.length > length ? `${text.slice(0, length)}...` : text;
}

/** `64 MiB`, `1.5 GiB`. */
export function formatSize(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** The longest start of the text that is at most this many bytes of UTF-8. */
export function cutToBytes(text: string, maxBytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read);
}
