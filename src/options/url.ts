import { Invalid, type Schema, scalar } from "./schema.ts";

/** With `bare`, `host:port` is taken for a URL of that scheme. */
export function url(schemes: readonly string[], bare?: string): Schema<URL> {
  const expects = `a URL (${schemes.join(", ")})`;
  return scalar(expects, (value) => {
    const written = value.trim();
    const full =
      bare && !written.includes("://") && /^[^/]+:\d+(\/|$)/.test(written) ? `${bare}://${written}` : written;
    if (/\s/.test(full) || !URL.canParse(full)) return undefined;
    const parsed = new URL(full);
    if (!schemes.includes(parsed.protocol.slice(0, -1))) return undefined;
    if (parsed.protocol !== "unix:" && !parsed.hostname) throw new Invalid("the URL has no host");
    return parsed;
  });
}
