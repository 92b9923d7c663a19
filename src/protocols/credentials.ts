import { unescape as percentDecoded } from "node:querystring";
import { mapOf, optional, withDefault } from "../options/schema.ts";
import { exclusive, needs, type OptionsOf, type Rule } from "../options/section.ts";
import { matching, readSecret, readText, secretFile, text } from "../options/values.ts";
import { shortened } from "../system/text.ts";

const HEADER_VALUE = /^[\t\x20-\x7e]*$/;

/** The transport sets the others itself. */
const headerName = matching(
  /^(?!(?:content-(?:length|encoding)|transfer-encoding|connection|te|upgrade|keep-alive)$)[\w!#$%&'*+.^`|~-]+$/i,
  "the name of a header that is not the transport's own",
);

export const CREDENTIAL_OPTIONS = {
  headers: withDefault(
    mapOf(headerName, matching(HEADER_VALUE, "one line of ASCII")),
    new Map(),
    "Sent with every request.",
  ),
  "token-file": optional(secretFile, "Holds a Bearer token. Read for each request, so it can be replaced."),
  username: optional(text, "For Basic authentication."),
  "password-file": optional(secretFile, "Holds its password. Read for each request."),
};

export const CREDENTIAL_RULES: Rule<object>[] = [
  needs("username", "password-file"),
  needs("password-file", "username"),
  exclusive("token-file", "username"),
];

const MAX_QUOTED_LENGTH = 200;
const SHORTEST_SECRET = 4;

/** The headers that say who we are. It also keeps them out of the log when a server echoes one. */
export class Credentials {
  readonly #options: OptionsOf<typeof CREDENTIAL_OPTIONS>;
  readonly #url: URL;
  #secrets: string[] = [];

  /** A user and password in the URL serve as Basic credentials. */
  constructor(options: OptionsOf<typeof CREDENTIAL_OPTIONS>, url: URL) {
    this.#options = options;
    this.#url = url;
  }

  /** The configured ones take the place of `own`. */
  headers(own: Record<string, string> = {}): Record<string, string> {
    const { headers: given, tokenFile, username, passwordFile } = this.#options;
    const headers = Object.fromEntries([...given].map(([name, value]) => [name.toLowerCase(), value]));
    const password = passwordFile ? readSecret(passwordFile) : percentDecoded(this.#url.password);
    const user = username ?? percentDecoded(this.#url.username);
    if (tokenFile) {
      const token = readText(tokenFile).trim();
      if (!HEADER_VALUE.test(token)) throw new Error(`${tokenFile} must hold one line of ASCII`);
      headers.authorization = `Bearer ${token}`;
    } else if (user || password)
      headers.authorization = `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;
    const words = [own.authorization ?? "", ...Object.values(headers)].map((value) => value.split(" ").at(-1) ?? "");
    this.#secrets = [...words, password, ...this.#url.searchParams.values()].filter(
      (each) => each.length >= SHORTEST_SECRET,
    );
    return Object.assign({}, own, headers);
  }

  /** A server's words, made fit for the log. */
  quote(words: string): string {
    const hidden = this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, "***"), words);
    return shortened(hidden.replace(/\s+/g, " ").trim(), MAX_QUOTED_LENGTH);
  }
}
