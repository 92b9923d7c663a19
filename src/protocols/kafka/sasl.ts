import { promisify } from "node:util";
import { builtin } from "../../system/builtin.ts";
import { Denied } from "../exchange.ts";

export const MECHANISMS = ["plain", "scram-sha-256", "scram-sha-512", "oauthbearer"] as const;

export interface Sasl {
  mechanism: (typeof MECHANISMS)[number];
  username: string;
  /** The password, or the token. */
  secret(): string;
}

/** Kafka's own bounds. Fewer would let a false broker guess the password cheaply. */
const ITERATIONS = { least: 4096, most: 16_384 };

/** Sends one message and gives the answer. It rejects if the broker refuses. */
type Ask = (message: string) => Promise<string>;

export async function authenticate({ mechanism, username, secret }: Sasl, ask: Ask): Promise<void> {
  if (mechanism === "plain") await ask(`\0${username}\0${secret()}`);
  else if (mechanism !== "oauthbearer") await scram(mechanism.replace("scram-sha-", "sha"), username, secret(), ask);
  else if ((await ask(`n,,\x01auth=Bearer ${secret()}\x01\x01`)) !== "") throw new Denied("it refuses the token");
}

/** RFC 5802, without channel binding. */
export async function scram(
  hash: string,
  username: string,
  password: string,
  ask: Ask,
  nonce: string = builtin("node:crypto").randomUUID(),
): Promise<void> {
  const { createHash, createHmac, pbkdf2 } = builtin("node:crypto");
  const hmac = (key: Buffer, text: string): Buffer => createHmac(hash, key).update(text).digest();
  const first = `n=${username.replaceAll("=", "=3D").replaceAll(",", "=2C")},r=${nonce}`;
  const challenge = await ask(`n,,${first}`);
  const [, bothNonces = "", salt = "", digits] = /^r=([^,]+),s=([^,]+),i=(\d+)/.exec(challenge) ?? [];
  const iterations = Number(digits);
  if (!bothNonces.startsWith(nonce) || iterations < ITERATIONS.least || iterations > ITERATIONS.most)
    throw new Denied("its SCRAM challenge is not valid");

  const salted = await promisify(pbkdf2)(
    password,
    Buffer.from(salt, "base64"),
    iterations,
    createHash(hash).digest().length,
    hash,
  );
  const last = `c=biws,r=${bothNonces}`;
  const transcript = `${first},${challenge},${last}`;
  const clientKey = hmac(salted, "Client Key");
  const signature = hmac(createHash(hash).update(clientKey).digest(), transcript);
  const proof = Buffer.from(clientKey.map((byte, at) => byte ^ (signature[at] as number)));
  const verdict = await ask(`${last},p=${proof.toString("base64")}`);
  if (verdict.split(",")[0] !== `v=${hmac(hmac(salted, "Server Key"), transcript).toString("base64")}`)
    throw new Denied("it does not know the password");
}
