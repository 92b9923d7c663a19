// What the MQTT input and sink share: the options that name a broker, and logging in to it.
import { unescape as percentDecoded } from "node:querystring";
import { addressOfUrl } from "../../net/address.ts";
import type { Connecting, Endpoint } from "../../net/connect.ts";
import { TlsClient } from "../../net/tls.ts";
import { PROXY_OPTION, proxyFor } from "../../options/proxy.ts";
import { described, optional, required, type Schema, scalar, withDefault } from "../../options/schema.ts";
import { exclusive, type OptionsOf, type Rule } from "../../options/section.ts";
import { CLIENT_TLS_OPTIONS, isGiven, tlsRules } from "../../options/tls.ts";
import { url } from "../../options/url.ts";
import { choice, matching, parseDuration, readSecret, secretFile, text } from "../../options/values.ts";
import type { Log } from "../../system/log.ts";
import { type Connack, connectPacket, type Login, type Version } from "./packets.ts";
import { isUnsupportedVersion, refusedConnection } from "./reasons.ts";

/** In milliseconds. TCP's own keep-alive is set to twice this, and Linux allows that about nine hours. */
const keepAlive: Schema<number> = scalar("a time from 1s to 4h", (value) => {
  const milliseconds = parseDuration(value) ?? 0;
  return milliseconds >= 1000 && milliseconds <= 4 * 3_600_000 ? milliseconds : undefined;
});

export const clientId: Schema<string> = matching(/^\P{Cc}{1,1000}$/u, "a client id");

export const BROKER_OPTIONS = {
  url: required(
    url(["mqtt", "mqtts"], "mqtt"),
    "The broker. The port is 1883 by default, and 8883 for `mqtts`, which uses TLS. The URL may hold a user and a password.",
  ),
  version: optional(choice(["5", "3.1.1"]), "The version of MQTT.", "5, or 3.1.1 if the broker refuses that"),
  username: optional(text, "The user to log in as."),
  "username-file": optional(secretFile, "A file that holds the user. It is read for each connection."),
  password: optional(text, "That user's password."),
  "password-file": optional(secretFile, "A file that holds the password. It is read for each connection."),
  "keep-alive": withDefault(
    keepAlive,
    "5m",
    "After this long with nothing to send, the input pings the broker, and the sink disconnects.",
  ),
  tls: CLIENT_TLS_OPTIONS,
  proxy: described(PROXY_OPTION.proxy, { fallback: "`all_proxy` and `no_proxy`" }),
};

type BrokerOptions = OptionsOf<typeof BROKER_OPTIONS>;

export const BROKER_RULES: Rule<BrokerOptions>[] = [
  ...tlsRules("tls"),
  exclusive("username", "username-file"),
  exclusive("password", "password-file"),
  {
    keys: ["url"],
    problem: ({ url, tls }) => url.protocol !== "mqtts:" && isGiven(tls) && "must be mqtts, since tls is given",
  },
  {
    keys: ["url"],
    problem: ({ url }) =>
      (url.pathname.length > 1 || url.search !== "" || url.hash !== "") &&
      "must end after the port; topics have an option of their own",
  },
];

/** The broker speaks only MQTT 3.1.1, which the next connection will use. */
class OlderVersion extends Error {}

export class Broker {
  readonly endpoint: Endpoint;
  readonly connecting: Connecting;
  readonly #options: BrokerOptions;
  readonly #log: Log;
  #version: Version;

  constructor(options: BrokerOptions, timeoutMs: number, log: Log) {
    const { url, tls, proxy, version = "5", keepAlive } = options;
    const hasTls = url.protocol === "mqtts:";
    const address = addressOfUrl(url, hasTls ? 8883 : 1883);
    this.endpoint = {
      ...address,
      timeoutMs,
      tls: hasTls ? new TlsClient(tls) : undefined,
      proxy: proxyFor(url, address, proxy),
    };
    // MQTT's keep-alive comes first, so that a metered link does not pay for TCP's probes as well.
    this.connecting = { keepAliveMs: 2 * keepAlive };
    this.#options = options;
    this.#log = log;
    this.#version = version;
  }

  get version(): Version {
    return this.#version;
  }

  /** What to send first on a connection. */
  greeting(session: Pick<Login, "clientId" | "sessionSeconds" | "receiveMaximum">): Buffer {
    const { url, username, usernameFile, password, passwordFile, keepAlive } = this.#options;
    return connectPacket(this.#version, {
      ...session,
      username: usernameFile ? readSecret(usernameFile) : (username ?? percentDecoded(url.username)),
      password: passwordFile ? readSecret(passwordFile) : (password ?? percentDecoded(url.password)),
      keepAliveSeconds: Math.ceil(keepAlive / 1000),
    });
  }

  /** Throws unless the broker's answer to the greeting lets us in. */
  requireAccepted({ code }: Connack): void {
    if (code === 0) return;
    if (!isUnsupportedVersion(code) || this.#options.version || this.#version !== "5") throw refusedConnection(code);
    this.#version = "3.1.1";
    this.#log.info(`${this.#options.url.host} does not speak MQTT 5, so 3.1.1 is used`);
    throw new OlderVersion("it does not speak MQTT 5");
  }

  /** A broker may shorten the keep-alive that we asked for. */
  keepAliveMs({ keepAliveSeconds }: Connack): number {
    return Math.min(this.#options.keepAlive, 1000 * (keepAliveSeconds || Number.POSITIVE_INFINITY));
  }

  /** Runs `work`, and once more if all that it found out was the broker's version. */
  inEitherVersion<T>(work: () => Promise<T>): Promise<T> {
    return work().catch((error) => (error instanceof OlderVersion ? work() : Promise.reject(error)));
  }

  /** For a broker that hangs up on the greeting, as many do instead of saying what is wrong. */
  hungUp(): Error {
    const hints = [
      this.endpoint.tls ? "it may want a client certificate" : "it may expect mqtts",
      ...(this.#version === "5" ? ["need version: 3.1.1"] : []),
    ];
    return new Error(`it closed the connection before any answer; ${hints.join(", or ")}`);
  }
}
