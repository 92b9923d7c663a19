import type { Block } from "../block.ts";
import type { Draft, Entry } from "../draft.ts";
import { absolute, serverTls } from "../spelling.ts";

export const ALWAYS_VERIFIES = "logjet always verifies a certificate, so name a private CA in tls.ca-file";

/** From the output's keys for the CA, the certificate and its key. */
export function clientTlsOf(output: Block, keys: [string, string, string]): Entry {
  const [ca, cert, key] = keys.map((each) => output.text(each)).map((path) => (path ? absolute(path) : undefined));
  return { "ca-file": ca, "cert-file": cert, "key-file": key };
}

export function serverTlsOf(source: Block, draft: Draft): Entry | undefined {
  const transport = source.child("transport");
  if (transport.argument !== "tls") return undefined;
  transport.leaveOut(draft, "logjet takes TLS 1.2 and later, with safe ciphers", [
    "version",
    "min_version",
    "max_version",
    "ciphers",
  ]);
  const checksClients = transport.flag("client_cert_auth");
  const caFile = transport.text("ca_path");
  return serverTls(transport.required("cert_path"), transport.required("private_key_path"), checksClients, caFile);
}
