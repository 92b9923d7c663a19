import { Invalid } from "../options/schema.ts";
import { readSecret } from "../options/values.ts";

// Private-use characters stand in for the braces while YAML is parsed, to which braces mean a map.
const OPEN = "\ue000";
const CLOSE = "\ue001";
const WRITTEN = /\$\{((?:env|file):[^{}\n]*)\}/g;
const SHIELDED = new RegExp(`\\$${OPEN}(env|file):([^${CLOSE}]*)${CLOSE}`, "g");

/** Lets `${env:NAME}` stand unquoted inside `{…}` and `[…]`. Every column stays where it is. */
export function shield(text: string): string {
  return text.replace(WRITTEN, (_, reference: string) => `$${OPEN}${reference}${CLOSE}`);
}

/** Works on one parsed value, so what it puts in is only ever text. Throws `Invalid`. */
export function substitute(value: string): string {
  return value.replace(SHIELDED, (_, source: string, name: string) => {
    if (source === "file") return readSecret(name);
    const found = process.env[name];
    if (typeof found !== "string") throw new Invalid(`the environment variable ${name} is not set`);
    return found;
  });
}
