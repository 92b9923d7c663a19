import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { freeAddress, HOST, portOf, scratch, until } from "../support/basics.ts";
import { authority } from "../support/certificates.ts";
import { launch, runProgram } from "../support/ljd.ts";
import { namespace } from "../support/namespace.ts";
import { rsyslog } from "../support/rsyslog.ts";
import { textRelay } from "../support/text-relay.ts";

const DOOR = ["-p", "local3.err", "-t", "lock", "--id=41", "door: forced"];
const isDoor = ({ message }) => message.includes("door");
const essentials = ({ message, service, severityNumber, fields }) => [
  message.trim(),
  service,
  severityNumber,
  fields["syslog.facility"],
];
const FORCED = ["door: forced", "lock", 17, 19];

async function receiver(t, inputsOn) {
  const listen = freeAddress();
  const box = textRelay(t, undefined, { inputs: [inputsOn(listen)].flat() });
  await box.start();
  const events = async (count) =>
    (await box.eventsWhen((found) => found.filter(isDoor).length >= count)).filter(isDoor);
  return { listen, port: String(portOf(listen)), events };
}

const RECEIVERS = [
  ["the plugin", "tcp", (listen) => ({ type: "plugin", use: "syslog", listen })],
  ["the input over TCP", "tcp", (listen) => ({ type: "syslog", listen: `tcp://${listen}` })],
  ["the input over UDP", "udp", (listen) => ({ type: "syslog", listen: `udp://${listen}` })],
];

for (const [name, protocol, inputOn] of RECEIVERS) {
  test(`${name} takes what logger sends, in each of its forms`, async (t) => {
    const { port, events } = await receiver(t, inputOn);
    const structured = ["--rfc5424=notq", "--sd-id", "van@1", "--sd-param", 'n="1\\]"'];
    const forms = [["--rfc3164"], structured, protocol === "tcp" ? ["--octet-count"] : []];
    for (const [index, form] of forms.entries()) {
      assert.equal((await runProgram(["logger", `--${protocol}`, "-n", HOST, "-P", port, ...form, ...DOOR])).status, 0);
      await events(index + 1);
    }
    const found = await events(3);
    assert.deepEqual(found.map(essentials), Array(3).fill(FORCED));
    assert.deepEqual(found[1].fields, {
      "syslog.facility": 19,
      "syslog.procid": "41",
      "syslog.sd": { "van@1": { n: "1]" } },
    });
    for (const { time } of found) assert.ok(Math.abs(Date.parse(time) - Date.now()) < 600_000);
  });

  test(`${name} takes what rsyslog forwards, in each of its templates`, async (t) => {
    const { port, events } = await receiver(t, inputOn);
    const forward = (template, framing) =>
      `action(type="omfwd" target="${HOST}" port="${port}" protocol="${protocol}" template="RSYSLOG_${template}" TCP_Framing="${framing}")`;
    const rules = [
      forward("TraditionalForwardFormat", "traditional"),
      forward("ForwardFormat", "traditional"),
      forward("SyslogProtocol23Format", "octet-counted"),
    ];
    const { socket } = await rsyslog(t, rules.join("\n"));
    await runProgram(["logger", "-u", socket, ...DOOR]);
    for (const event of await events(3)) {
      assert.deepEqual([event.host, ...essentials(event)], ["relay7", ...FORCED]);
      assert.match(event.fields["syslog.procid"], /^\d+$/);
    }
  });
}

test("takes what rsyslog forwards over TLS", async (t) => {
  const ca = authority();
  const { cert, key } = ca.issue();
  const { port, events } = await receiver(t, (listen) => ({
    type: "syslog",
    listen: `tls://${listen}`,
    tls: { "cert-file": cert, "key-file": key },
  }));
  const driver = `StreamDriver="ossl" StreamDriverMode="1" StreamDriverAuthMode="x509/certvalid" StreamDriver.CAFile="${ca.cert}"`;
  const { socket } = await rsyslog(t, `action(type="omfwd" target="${HOST}" port="${port}" protocol="tcp" ${driver})`);
  await runProgram(["logger", "-u", socket, ...DOOR]);
  assert.deepEqual((await events(1)).map(essentials), [FORCED]);
});

test("takes what BusyBox's syslogd forwards, and what it writes to its file", async (t) => {
  const file = join(scratch(), "messages");
  const { listen, events } = await receiver(t, (address) => [
    { type: "syslog", listen: `udp://${address}` },
    { type: "tail", paths: [file], parse: "syslog" },
  ]);
  // It serves /dev/log and writes under /run, so it gets its own.
  const { enter, shell } = await namespace(t, "mount -t tmpfs none /dev; mount -t tmpfs none /run");
  launch(t, [...enter, "busybox", "syslogd", "-n", "-L", "-R", listen, "-O", file]);
  await until(async () => (await shell("test -S /dev/log")).status === 0);
  await shell("busybox logger -p local3.err -t lock 'door: forced'");
  assert.deepEqual((await events(2)).map(essentials), [FORCED, FORCED]);
});
