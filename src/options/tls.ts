import { builtin } from "../system/builtin.ts";
import { messageOf } from "../system/errors.ts";
import { createContext, explainTls, type TlsFiles } from "../system/tls.ts";
import { Invalid, optional, type Schema, scalar } from "./schema.ts";
import { needs, type Rule } from "./section.ts";
import { matching, readText } from "./values.ts";

function pemFile(holds: string, parse: (pem: string) => unknown): Schema<string> {
  return scalar("a path", (file) => {
    if (file.includes("-----")) throw new Invalid("expected the path of a file, not its contents");
    const pem = readText(file);
    try {
      parse(pem);
      return file;
    } catch {
      throw new Invalid(`${file} does not hold ${holds} in PEM form`);
    }
  });
}

const certificateFile = pemFile("a certificate", (pem) => new (builtin("node:crypto").X509Certificate)(pem));
const keyFile = pemFile("an unencrypted private key", (key) =>
  builtin("node:crypto").createPrivateKey({ key, passphrase: "" }),
);

export const IDENTITY_OPTIONS = {
  "cert-file": optional(certificateFile, "Our certificate and its chain, PEM."),
  "key-file": optional(keyFile, "Its private key, PEM."),
};

export const CLIENT_TLS_OPTIONS = {
  "ca-file": optional(certificateFile, "The CAs to trust, PEM.", "the system's bundle"),
  ...IDENTITY_OPTIONS,
  "server-name": optional(matching(/^[\w.:-]+$/, "a host name"), "The name to expect in the certificate.", "the host"),
};

/** For the identity whose keys start with `group`: both files or neither, and the two must match. */
export function identityRules<Group extends string>(group: Group): Rule<Record<Group, TlsFiles>>[] {
  const [cert, key] = [`${group}.cert-file`, `${group}.key-file`];
  const mismatch = ({ certFile, keyFile }: TlsFiles): string | undefined => {
    try {
      if (certFile && keyFile) createContext({ certFile, keyFile });
      return undefined;
    } catch (error) {
      return explainTls(error) ?? messageOf(error);
    }
  };
  return [needs(cert, key), needs(key, cert), { keys: [key, cert], problem: (options) => mismatch(options[group]) }];
}
