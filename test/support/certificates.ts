import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOST, scratch } from "./basics.ts";

const NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"];

/** A CA of its own, made by the openssl command. */
export function authority(name = "test CA") {
  const cwd = scratch();
  const openssl = (...args) => execFileSync("openssl", args, { cwd, stdio: "pipe" });
  openssl("req", "-x509", ...NEW_KEY, "-keyout", "ca.key", "-out", "ca.pem", "-subj", `/CN=${name}`, "-days", "2");
  let serial = 0;
  return {
    cert: join(cwd, "ca.pem"),
    issue({ names = `DNS:localhost,IP:${HOST}`, expired = false } = {}) {
      const [cert, key] = ["pem", "key"].map((extension) => join(cwd, `${serial}.${extension}`));
      writeFileSync(join(cwd, "extensions"), `subjectAltName=${names}`);
      openssl("req", ...NEW_KEY, "-keyout", key, "-out", "request", "-subj", "/CN=peer");
      const signing = ["-CA", "ca.pem", "-CAkey", "ca.key", "-set_serial", String(++serial), "-extfile", "extensions"];
      openssl("x509", "-req", "-in", "request", ...signing, "-days", expired ? "-1" : "2", "-out", cert);
      return { cert, key };
    },
  };
}
