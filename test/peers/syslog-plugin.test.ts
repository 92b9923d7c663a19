import assert from "node:assert/strict";
import { test } from "node:test";
import { freeAddress, HOST, portOf, until } from "../support/basics.ts";
import { relay, runProgram } from "../support/ljd.ts";
import { rsyslog } from "../support/rsyslog.ts";

async function syslogPlugin(t) {
  const listen = freeAddress();
  const box = relay(t, { inputs: [{ type: "plugin", use: "syslog", listen }] });
  await box.start();
  const read = async () => (await box.run("cat", "--json", "--grep", "door")).lines.map((line) => JSON.parse(line));
  return {
    port: String(portOf(listen)),
    events: (count) => until(() => read().then((found) => found.length >= count && found)),
  };
}

const essentials = ({ message, service, severityNumber, fields }) => [
  message,
  service,
  severityNumber,
  fields["syslog.facility"],
  fields["syslog.procid"],
];
const DOOR = ["-p", "local3.err", "-t", "lock", "--id=41", "door: forced"];

test("takes what logger sends, in each of its forms", async (t) => {
  const { port, events } = await syslogPlugin(t);
  const forms = [["--rfc3164"], ["--rfc5424=notq", "--sd-id", "van@1", "--sd-param", 'n="1\\]"'], ["--octet-count"]];
  for (const [index, form] of forms.entries()) {
    assert.equal((await runProgram(["logger", "--tcp", "-n", HOST, "-P", port, ...form, ...DOOR])).status, 0);
    await events(index + 1);
  }
  const found = await events(3);
  assert.deepEqual(found.map(essentials), Array(3).fill(["door: forced", "lock", 17, 19, "41"]));
  assert.deepEqual(found[1].fields["syslog.sd"], { "van@1": { n: "1]" } });
  for (const { time } of found) assert.ok(Math.abs(Date.parse(time) - Date.now()) < 600_000);
});

test("takes what rsyslog forwards, in each of its templates", async (t) => {
  const { port, events } = await syslogPlugin(t);
  const forward = (template, framing) =>
    `action(type="omfwd" target="${HOST}" port="${port}" protocol="tcp" template="RSYSLOG_${template}" TCP_Framing="${framing}")`;
  const rules = [
    forward("TraditionalForwardFormat", "traditional"),
    forward("ForwardFormat", "traditional"),
    forward("SyslogProtocol23Format", "octet-counted"),
  ];
  const { socket } = await rsyslog(t, rules.join("\n"));
  await runProgram(["logger", "-u", socket, ...DOOR]);
  for (const event of await events(3)) {
    assert.deepEqual(
      [event.host, ...essentials({ ...event, message: event.message.trim() })],
      ["relay7", "door: forced", "lock", 17, 19, event.fields["syslog.procid"]],
    );
    assert.match(event.fields["syslog.procid"], /^\d+$/);
  }
});
