import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { test } from "node:test";
import { httpReceiver, parsed, site } from "./support.ts";

async function recordsOf(configuration, lines) {
  const box = site("log-forwarder");
  await box.import(configuration);
  return parsed(await box.try(lines, "-c", "logjet.conf", "--format", "record"));
}

test("the Spring Boot recipe gives flat records, from where the state file says", async (t) => {
  const box = site("log-forwarder");
  const line = (level, message) => `2024-03-03 10:00:07.250  ${level} 51 --- [   main] c.e.App   : ${message}\n`;
  const sent = line("INFO", "sent");
  const path = box.at("logs/app.log");
  box.write("logs/app.log", sent + line("DEBUG", "noise") + line("ERROR", "boom\n\n\tat f") + line("INFO", "last"));
  const files = { [path]: { offset: sent.length, inode: statSync(path).ino } };
  box.write(".log-forwarder/watermarks.json", JSON.stringify({ files }));
  const { text } = await box.import(String.raw`watch:
  paths: [logs]
parser:
  type: multiline
  start_pattern: '^\d{4}-\d{2}-\d{2} \d{2}:\d{2}:\d{2}'
  flush_interval: 0
transform:
  type: regex
  pattern: '^(?P<timestamp>\S+ \S+)\s+(?P<level>\w+)\s+(?P<pid>\d+)\s+---\s+\[\s*(?P<thread>[^]]*)\]\s+(?P<logger>\S+)\s+: (?P<message>(?s:.*))$'
timestamp: {format: "2006-01-02 15:04:05.000", default_timezone: Asia/Tokyo}
filter:
  rules:
    - {type: field, field: level, op: neq, value: debug, ignore_case: true}
enrichers:
  - {type: static, fields: {service: shop, build: 007}}
  - {type: host}
pipeline:
  on_full: drop
sink:
  type: file
  file: {path: out/records.jsonl}
`);
  assert.match(text, /^# old:18: on_full is left out/m);
  await box.start(t);
  assert.deepEqual(parsed(await box.lines("out/records.jsonl", 1)), [
    {
      timestamp: "2024-03-03T01:00:07.25Z",
      level: "ERROR",
      pid: "51",
      thread: "main",
      logger: "c.e.App",
      message: "boom\n\n\tat f",
      _path: path,
      service: "shop",
      build: "007",
      hostname: hostname(),
    },
  ]);
});

test("a file with another inode is read from its start, and posted a record at a time", async (t) => {
  const [box, web] = [site("log-forwarder"), await httpReceiver(t)];
  const path = box.at("logs/a.txt");
  box.write("logs/a.txt", " WARN;slow;9 \r\nINFO\n");
  box.write("marks.json", JSON.stringify({ files: { [path]: { offset: 15, inode: statSync(path).ino + 1 } } }));
  await box.import(`watch:
  sources: [{path: logs, patterns: ["*.txt"]}]
  state: {path: marks.json}
transform: {delimiter: ";", columns: [lvl, msg]}
pipeline:
  publish_batch: {max_bytes: 0, flush_interval: 0}
sink:
  type: http-noauth
  http_noauth: {url: "http://${web.address}/in", method: PUT, timeout: 1m30s}
`);
  await box.start(t);
  const request = { method: "PUT", path: "/in", type: "application/json" };
  assert.deepEqual(
    (await web.first(2)).map((each) => ({ ...each, body: JSON.parse(each.body) })),
    [
      { ...request, body: { lvl: "WARN", msg: "slow", field_2: "9", _path: path } },
      { ...request, body: { lvl: "INFO", _path: path } },
    ],
  );
});

test("a line that does not match is wrapped, and only a written on_missing drops it", async () => {
  const transform = "transform: {type: regex, pattern: '^(?P<lvl>[A-Z]+)(?P<n>\\d)?$'";
  const rules = "rules: [{field: lvl, op: neq, value: DEBUG}]";
  const lines = ["WARN", "DEBUG", "junk"];
  const [warning, wrapped] = [
    { lvl: "WARN", n: "" },
    { _raw: "junk", _error: "line does not match pattern" },
  ];
  assert.deepEqual(await recordsOf(`${transform}}\nfilter: {${rules}}`, lines), [warning, wrapped]);
  assert.deepEqual(await recordsOf(`${transform}}\nfilter: {on_missing: drop, ${rules}}`, lines), [warning]);
  assert.deepEqual(await recordsOf(`${transform}, on_error: skip}`, ["junk", "WARN"]), [warning]);
});

test("rules nest, and inherit on_missing", async () => {
  const configuration = `transform: {type: tab, columns: [a, b]}
filter:
  match: any
  on_missing: pass
  rules:
    - {type: field, field: a, op: eq, value: 1}
    - type: compound
      rules:
        - {type: field, field: a, op: not_in, values: [2]}
        - {type: field, field: b, op: in, values: [x, y]}`;
  assert.deepEqual(await recordsOf(configuration, ["1\tz", "2\tx", "3\tx", "3\tz", "4"]), [
    { a: "1", b: "z" },
    { a: "3", b: "x" },
    { a: "4" },
  ]);
});

test("a time that is bad or missing becomes the time of processing", async () => {
  const configuration = `transform: {columns: [n, at]}\ntimestamp: {field: at, format: "", default_timezone: ""}`;
  const [good, bad, missing] = await recordsOf(configuration, ["1\t2024-03-03T10:00:10+01:00", "2\tsoon", "3"]);
  assert.deepEqual(good, { n: "1", at: "2024-03-03T09:00:10Z" });
  assert.deepEqual(bad, { n: "2", at: bad.at, timestamp_raw: "soon", timestamp_source: "processing" });
  assert.deepEqual(missing, { n: "3", at: missing.at, timestamp_source: "processing" });
  for (const { at } of [bad, missing]) assert.match(at, /^\d{4}-\d\d-\d\dT[\d:]{8}(\.\d*[1-9])?Z$/);
});

test("Kafka is the default sink, and keeps its credentials as written", async () => {
  const { keys } = await site("log-forwarder").import(`sink:
  kafka:
    security:
      protocol: SASL_SSL
      tls: {ca_file: "", insecure_skip_verify: false}
      sasl: {mechanism: SCRAM-SHA-512, username: u, password: 0123}
logging: {level: warn, format: json, status_interval: 0}`);
  assert.deepEqual(keys.sinks, [
    {
      type: "kafka",
      brokers: ["localhost:9092"],
      topic: "logs",
      tls: { enable: true },
      sasl: { mechanism: "scram-sha-512", username: "u", password: "0123" },
      format: "record",
      batch: { wait: 100 },
    },
  ]);
  assert.deepEqual([keys["log.level"], keys["log.format"]], ["warn", "json"]);
});

for (const [what, text, complaint] of [
  ["an empty file", "", /^old:1: .*no settings/],
  ["a misspelt key", "watch:\n  pattrens: [a]", /^old:2: .*did you mean "patterns"/],
  ["a glob without quotes", "watch:\n  patterns: [*.log]", /^old:2: .*needs quotes/],
  ["an unknown zone", "timestamp:\n  field: t\n  default_timezone: Mars/Base", /^old:3: /],
  ["an extension's type", "\nenrichers:\n  - type: host\n  - type: geoip", /^old:4: .*"geoip"/],
  [
    "a sink among the watched files",
    "\nwatch: {paths: [.]}\nsink: {type: file, file: {path: o.log}}",
    /^old:2: .*own output/,
  ],
  [
    "a secret that has run into its key",
    "sink:\n  kafka:\n    password hunter2: x",
    /^old:3: expected a key and its value in kafka$/,
  ],
]) {
  test(`${what} is refused at its line`, async () => {
    assert.match((await site("log-forwarder").refusal(text)).join("\n"), complaint);
  });
}
