// Every TLS connection, in or out, is set up here. There is no way to turn verification off.
import { existsSync, readFileSync, statSync } from "node:fs";
import { isIP, type Socket } from "node:net";
import type { SecureContext, TLSSocket } from "node:tls";
import { builtin } from "./builtin.ts";
import { codeOf, messageOf } from "./errors.ts";

export interface TlsFiles {
  caFile?: string;
  certFile?: string;
  keyFile?: string;
}

export interface ClientTls extends TlsFiles {
  serverName?: string;
}

const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];

export function createContext({ caFile, certFile, keyFile }: TlsFiles): SecureContext {
  const [ca, cert, key] = [caFile, certFile, keyFile].map((path) => path && readFileSync(path, "utf8"));
  return builtin("node:tls").createSecureContext({ ca, cert, key, minVersion: "TLSv1.2" });
}

/** A context that is made anew when one of its files changes, so that renewed certificates need no restart. */
class FreshContext {
  readonly #files: TlsFiles;
  #cached: { version: string; context: SecureContext } | undefined;

  constructor(files: TlsFiles) {
    this.#files = files;
  }

  get(): SecureContext {
    const { caFile, certFile, keyFile } = this.#files;
    const stats = [caFile, certFile, keyFile].map((path) => (path ? statSync(path) : undefined));
    const version = stats.map((each) => `${each?.ino}:${each?.size}:${each?.ctimeMs}`).join();
    if (this.#cached?.version !== version) this.#cached = { version, context: createContext(this.#files) };
    return this.#cached.context;
  }
}

export class TlsClient {
  readonly #context: FreshContext;
  readonly #serverName: string | undefined;

  constructor(options: ClientTls) {
    // With no bundle on the system either, the roots built into the runtime apply.
    const caFile = options.caFile ?? process.env.SSL_CERT_FILE ?? SYSTEM_BUNDLES.find(existsSync);
    this.#context = new FreshContext({ ...options, caFile });
    this.#serverName = options.serverName;
  }

  /** Starts the handshake. The result emits `secureConnect` or `error`. */
  secure(socket: Socket, host: string, protocol?: string): TLSSocket {
    const name = this.#serverName ?? host;
    return builtin("node:tls").connect({
      socket,
      host: name,
      servername: isIP(name) ? undefined : name,
      secureContext: this.#context.get(),
      ALPNProtocols: protocol ? [protocol] : undefined,
      // Stated, so that no environment variable can override it.
      rejectUnauthorized: true,
    });
  }
}

const EXPLANATIONS: [code: RegExp, meaning: string][] = [
  [/^CERT_HAS_EXPIRED/, "the peer's certificate has expired"],
  [/^CERT_NOT_YET_VALID/, "the peer's certificate is not valid yet (is this device's clock set?)"],
  [
    /SELF_SIGNED|UNABLE_TO_VERIFY|UNABLE_TO_GET_ISSUER|CERT_SIGNATURE/,
    "the peer's certificate is not from a trusted CA",
  ],
  [/ALTNAME_INVALID/, "the peer's certificate is for another name"],
  [/PEER_DID_NOT_RETURN_A_CERTIFICATE/, "the peer presented no certificate"],
  [/ALERT_CERTIFICATE_REQUIRED/, "the peer requires a client certificate"],
  [/ALERT_CERTIFICATE_EXPIRED/, "the peer says that our certificate has expired"],
  [/ALERT_(UNKNOWN_CA|BAD_CERTIFICATE)/, "the peer does not trust our certificate"],
  [/KEY_VALUES_MISMATCH/, "the key does not belong to the certificate"],
  [/WRONG_VERSION_NUMBER|HTTP_REQUEST|PACKET_LENGTH_TOO_LONG/, "the peer does not speak TLS"],
];

/** Plain words for a TLS failure; undefined for any other error. */
export function explainTls(error: unknown): string | undefined {
  // A failure in the middle of a write has a general code, and OpenSSL's reason only in its message.
  const text = `${codeOf(error)} ${messageOf(error).toUpperCase().replaceAll(" ", "_")}`;
  const known = EXPLANATIONS.find(([code]) => code.test(text))?.[1];
  return known ?? (/^(ERR_O?SSL|ERR_TLS|EPROTO|CERT_|INVALID_)/.test(text) ? messageOf(error).trim() : undefined);
}
