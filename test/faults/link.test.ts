import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { HOST, noise, numbered, portOf, scratch, sleep, until } from "../support/basics.ts";
import { httpCollector } from "../support/collector.ts";
import { relay } from "../support/ljd.ts";
import { namespace } from "../support/namespace.ts";
import { logs } from "../support/otlp.ts";

const THIN_LINK = "ip link set lo mtu 1500 up; tc qdisc add dev lo root tbf rate 64kbit burst 3000 latency 2s";

describe("a poor link", { concurrency: true }, () => {
  for (const scheme of ["http", "grpc"]) {
    test(`${scheme}: a 1 MiB backlog drains over 64 kbit/s with the default timeout`, async (t) => {
      const link = await namespace(t, THIN_LINK, { network: true });
      const sender = relay(t);
      const loading = await sender.start();
      // One record takes a minute on this link, so only a timeout on progress lets it through whole.
      const lines = numbered(1024).map((line, index) => `${line} ${noise(1000, index)}`);
      await sender.store(logs(lines.slice(0, 512)), ...lines.slice(512).map((line) => logs(line)));
      await loading.stop();

      const receiver = relay(t, { inputs: [{ type: `otlp-${scheme}`, listen: "127.0.0.1:4317" }] });
      await receiver.start({ wrapper: link.enter });
      sender.reconfigure({ sinks: [{ type: "otlp", url: `${scheme}://127.0.0.1:4317` }] });
      await sender.start({ wrapper: link.enter });
      await until(
        async () => (await receiver.messages("--grep", "^line 1023 ").finally(() => sleep(2000))).length > 0,
        "the last line",
        600_000,
      );
      assert.deepEqual([...new Set(await receiver.messages())], lines);
    });
  }

  test("starts while the name does not resolve, and delivers once it does", async (t) => {
    const etc = scratch();
    writeFileSync(join(etc, "hosts"), "");
    writeFileSync(join(etc, "nsswitch.conf"), "hosts: files\n");
    const mounts = await namespace(
      t,
      `mount --bind ${etc}/hosts /etc/hosts; mount --bind ${etc}/nsswitch.conf /etc/nsswitch.conf`,
    );
    const collector = await httpCollector(t);
    const ljd = relay(t, { sinks: [{ type: "otlp", url: `http://collector.test:${portOf(collector.address)}` }] });
    const daemon = await ljd.start({ wrapper: mounts.enter });
    await ljd.store(logs("a"));
    await daemon.untilLogged(/the name does not resolve; holding/);
    appendFileSync(join(etc, "hosts"), `${HOST} collector.test\n`);
    await collector.expect(["a"]);
    assert.equal(collector.requests[0].headers["content-encoding"], "gzip");
  });
});
