// A real OpenSearch, from conda-forge, on Debian's JDK.
import assert from "node:assert/strict";
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { freeAddress, HOST, portOf, ROOT, scratch, until } from "./basics.ts";
import { launch, outputOf } from "./ljd.ts";

const VERSION = "2.19.1";
const SHA256 = "1eb67e52f08aef5c1c7f903edd46eb771a24cdc98051d91ae9821ab5a6c7cb3a";
const PREFIX = join(ROOT, ".cache", `opensearch-${VERSION}`);
const HOME = join(PREFIX, "libexec/opensearch");

/** By its URL, since the solver would want a JDK that arm64 does not have there. */
async function install() {
  const found = JSON.parse(
    await outputOf(["micromamba", "search", "--json", "-c", "conda-forge", `opensearch=${VERSION}`]),
  );
  const { url } = found.result.pkgs.find(({ sha256 }) => sha256 === SHA256);
  await outputOf(["micromamba", "create", "-y", "-q", "-p", `${PREFIX}.part`, "--no-deps", url]);
  renameSync(`${PREFIX}.part`, PREFIX);
}

export async function openSearch(t) {
  if (!existsSync(PREFIX)) await install();
  mkdirSync(join(HOME, "plugins"), { recursive: true });
  const directory = scratch();
  cpSync(join(HOME, "config"), join(directory, "config"), { recursive: true });
  const address = freeAddress();
  const settings = {
    "discovery.type": "single-node",
    "network.host": HOST,
    "http.port": portOf(address),
    "transport.port": portOf(freeAddress()),
    "path.data": join(directory, "data"),
    "path.logs": directory,
    "cluster.routing.allocation.disk.threshold_enabled": false,
  };
  const jdk = readdirSync("/usr/lib/jvm").find((name) => name.startsWith("java-17-openjdk"));
  const env = {
    OPENSEARCH_JAVA_HOME: `/usr/lib/jvm/${jdk}`,
    OPENSEARCH_PATH_CONF: join(directory, "config"),
    OPENSEARCH_TMPDIR: directory,
    OPENSEARCH_JAVA_OPTS: "-Xms256m -Xmx256m -XX:TieredStopAtLevel=1",
  };
  const ask = (path) =>
    fetch(`http://${address}${path}`).then(
      (reply) => reply.json(),
      () => undefined,
    );
  let running;
  return {
    url: `http://${address}`,
    async up() {
      // It refuses to run as root.
      const command = ["unshare", "--map-user=1000", join(HOME, "bin/opensearch")];
      running = launch(t, [...command, ...Object.entries(settings).map(([key, value]) => `-E${key}=${value}`)], {
        env,
      });
      const isUp = async () => {
        assert.equal(running.child.exitCode, null, running.stdout + running.stderr);
        return /green|yellow/.test((await ask("/_cluster/health"))?.status);
      };
      await until(isUp, "OpenSearch", 300_000);
    },
    down: () => running.stop("SIGKILL"),
    async documents() {
      await ask("/logstash-*/_refresh");
      return (await ask("/logstash-*/_search?size=10000"))?.hits?.hits ?? [];
    },
  };
}
