// One table for the TypeScript parsers and the C plugins. Each event is as `ljd cat --json` prints it, in UTC.
// A time with no year is given without one. SENDER stands for the host that the line came from.
export const SENDER = "(sender)";

const syslog = (facility, severityNumber, rest, fields = {}) => ({
  severityNumber,
  host: SENDER,
  ...rest,
  fields: { "syslog.facility": facility, ...fields },
});
const STAMP = "03-04T10:15:30Z";

const CONFIGURED = "%SYS-5-CONFIG_I: Configured";
const BUILT = "%ASA-6-302013: Built";
const HELLO = { time: STAMP, host: "gw7", service: "app", message: "hi" };
const info = (line, rest, fields) => [`<14>${line}`, syslog(1, 9, rest, fields)];

/** Each is a way of writing STAMP. */
const TIMES = [
  ...[
    "Mar  4 10:15:30 UTC",
    "Mar 4 11:15:30 CET",
    "Mar  4 02:15:30 PST 2025",
    "Mar  4 12:15:30 CAT",
    "MAR 04 10:15:30",
  ],
  ...["Mar  4 2025 18:15:30+08:00", "Mar  4 11:15:30 +0100", "Mar  4 12:15:30 GMT+2", "Mar  4 07:15:30 PM JST"],
  ...[
    " Mar  4 10:15:30",
    "Mar  4 10:15:30:",
    "Mar  4 10:15:30.",
    "2025 Mar  4 10:15:30",
    "Tue Mar  4 10:15:30 2025 UTC",
  ],
  ...["2025-03-04 10:15:30,000", "2025-03-04 05:15:30 -0500 EST", "2025/03/04 10:15:30", "2025-03-04t10:15:30z"],
  ...["2025-03-04T13:15:30+03", "Mar  4 07:15:30 -03", "Mar  4 16:00:30 NPT", "1 2025-03-04T10:15:30Z"],
];

/** After a time, these have neither a host nor a program. */
const HEADLESS = [
  '{"a": "b","d":1}',
  '{"a":"b c: d"}',
  "a=1 b=2: c",
  "ERROR no disk",
  "last message repeated 2 times",
  "404 not found",
  "CEF:0|Acme|Gate 2|1",
  "[boot] done",
  "Link down on port 3",
  "User admin logged in from 192.0.2.1",
  "DHCP lease 192.0.2.5 given out",
  "Accepted password for root",
  "error reading sensor",
  "Fan is slow",
  "ether1 link up",
  "GigabitEthernet0/1 changed state to up",
];

/** Each is a host, and then a message that names no program. */
const UNTAGGED = [
  ["MikroTik", "ether1 link up"],
  ["Accounting", "user admin logged in"],
  ["Shed", "link down"],
  ["link", "last message repeated 2 times"],
  ["link", "-- MARK --"],
  ["NAS", "backup job: done"],
  ["TEST", "backup job: done"],
  ["PET", "door is open"],
];

const DIALECT_CASES = [
  ...TIMES.map((time) => info(`${time} gw7 app: hi`, HELLO)),
  ...HEADLESS.map((message) => info(`Mar  4 10:15:30 ${message}`, { time: STAMP, message })),
  ...UNTAGGED.map(([host, message]) => info(`Mar  4 10:15:30 ${host} ${message}`, { time: STAMP, host, message })),
  ...["link", "Alfred", "eth0", "PET"].map((host) => info(`Mar  4 10:15:30 ${host} app: hi`, { ...HELLO, host })),
  info("1 2025-03-04T10:15:30 EST app - - - hi", { ...HELLO, host: "EST" }),
  info("Mar  4 10:15:30 WEST app: hi", { ...HELLO, host: "WEST" }),
  info("Mar  4 10:15:30 2001:db8::7 app: hi", { ...HELLO, host: "2001:db8::7" }),
  info("Mar  4 10:15:30 (none) app: hi", { ...HELLO, host: SENDER }),
  info("Mar  4 10:15:30 gw7 gw7 app: hi", HELLO),
  info("Mar  4 10:15:30 Message forwarded from gw7: app: hi", HELLO),
  info("Mar  4 10:15:30 gw7 82: up", { time: STAMP, host: "gw7", message: "82: up" }),
  info("Mar  4 10:15:30 gw7 app[12] (detail): hi", { ...HELLO, message: "(detail): hi" }, { "syslog.procid": "12" }),
  info("app[12] (detail): hi", { service: "app", message: "(detail): hi" }, { "syslog.procid": "12" }),
  info("list[3] is empty", { message: "list[3] is empty" }),
  info("- gw7 app: hi", { host: "gw7", service: "app", message: "hi" }),
  info("- a list's item", { message: "- a list's item" }),
  info("backup: 2025-03-04 10:15:30: done", { service: "backup", message: "2025-03-04 10:15:30: done" }),
  info("Mar  4 10:15:30 gw7 app: \x1b[1mhi", { ...HELLO, message: "\x1b[1mhi" }),
  ["\x1b[0;32m<14>Mar  4 10:15:30 gw7 \x1b[1mapp: hi\x1b[0m", syslog(1, 9, HELLO)],
  ["1 2025-03-04T10:15:30Z gw7 app - - - hi", HELLO],
  ["54 <1 minute elapsed", { host: SENDER, message: "54 <1 minute elapsed" }],
  info("Mar  4 10:15:30 gw7 0a1b2c3d4e5f,U6-Lite-6.6.55+15189: app[412]: hi", HELLO, {
    "syslog.device": "0a1b2c3d4e5f,U6-Lite-6.6.55+15189",
    "syslog.procid": "412",
  }),
  info('Mar  4 10:15:30 gw7 ("U7,0a1b2c3d4e5f,v4.0") app: hi', HELLO, { "syslog.device": "U7,0a1b2c3d4e5f,v4.0" }),
  info(`123: Mar  4 02:15:30 PST: ${CONFIGURED}`, { time: STAMP, message: CONFIGURED }),
  info(`82: 000123: Mar  4 10:15:30: ${CONFIGURED}`, { time: STAMP, message: CONFIGURED }),
  info(`82: sw1: 000123: .Mar  4 10:15:30: ${CONFIGURED}`, { time: STAMP, host: "sw1", message: CONFIGURED }),
  info(`: 2025 Mar  4 10:15:30 UTC: ${CONFIGURED}`, { time: STAMP, message: CONFIGURED }),
  info(`82: ${CONFIGURED}`, { message: CONFIGURED }),
  info(`Mar 04 2025 10:15:30 fw1 : ${BUILT}`, { time: STAMP, host: "fw1", message: BUILT }),
  info(`Mar 04 2025 10:15:30 fw1: ${BUILT}`, { time: STAMP, host: "fw1", message: BUILT }),
  info(`Mar 04 2025 10:15:30 : ${BUILT}`, { time: STAMP, message: BUILT }),
  info(`Mar 04 2025 10:15:30: ${BUILT}`, { time: STAMP, message: BUILT }),
];

export const SYSLOG_CASES = [
  ...DIALECT_CASES,
  ["<38>Door opened by badge 41", syslog(4, 9, { message: "Door opened by badge 41" })],
  [
    "<30>Mar  4 10:15:30 udhcpc[212]: lease renewed",
    syslog(3, 9, { time: STAMP, service: "udhcpc", message: "lease renewed" }, { "syslog.procid": "212" }),
  ],
  [
    "<0>Mar 04 10:15:30 gw7 kernel: oops: at 0x0",
    syslog(0, 21, { time: STAMP, host: "gw7", service: "kernel", message: "oops: at 0x0" }),
  ],
  [
    "<191>Mar  4 10:15:30 gw7 last message repeated 2 times",
    syslog(23, 5, { time: STAMP, host: "gw7", message: "last message repeated 2 times" }),
  ],
  ["<13>Mar  4 10:15:30 root: see http://x", syslog(1, 10, { time: STAMP, service: "root", message: "see http://x" })],
  ["<12>pump[7]: low", syslog(1, 13, { service: "pump", message: "low" }, { "syslog.procid": "7" })],
  ["<12>http://x is down", syslog(1, 13, { message: "http://x is down" })],
  [
    "Mar  4 10:15:30 till2 Card Reader[90]: ready",
    { time: STAMP, host: "till2", service: "Card Reader", message: "ready", fields: { "syslog.procid": "90" } },
  ],
  [
    "Mar  4 10:15:30 combo sshd(pam_unix)[19939]: check pass",
    {
      time: STAMP,
      host: "combo",
      service: "sshd(pam_unix)",
      message: "check pass",
      fields: { "syslog.procid": "19939" },
    },
  ],
  [
    "2025-03-04T11:15:30.123456+01:00 gw7 cron: tick",
    { time: "2025-03-04T10:15:30.123456Z", host: "gw7", service: "cron", message: "tick" },
  ],
  [
    "Mar  4 10:15:30 gw7 user.warn kernel: hot",
    syslog(1, 13, { time: STAMP, host: "gw7", service: "kernel", message: "hot" }),
  ],
  [
    "Tue Mar  4 10:15:30 2025 [1741083330.250] daemon.err modemd[77]: no carrier",
    syslog(
      3,
      17,
      { time: "2025-03-04T10:15:30.250Z", service: "modemd", message: "no carrier" },
      { "syslog.procid": "77" },
    ),
  ],
  [
    "Tue Mar  4 10:15:30 2025 daemon.err modemd[77]: no carrier",
    syslog(
      3,
      17,
      { time: "2025-03-04T10:15:30Z", service: "modemd", message: "no carrier" },
      { "syslog.procid": "77" },
    ),
  ],
  [
    "<189>61: *Mar  4 10:15:30.120: %PORT-5-UP: uplink 2 ready",
    syslog(23, 10, { time: "03-04T10:15:30.120Z", message: "%PORT-5-UP: uplink 2 ready" }),
  ],
  [
    "<189>62: sw1: Mar  4 2025 10:15:30 UTC: %SYS-5-X: y",
    syslog(23, 10, { time: "2025-03-04T10:15:30Z", host: "sw1", message: "%SYS-5-X: y" }),
  ],
  [
    '<165>1 2025-03-04T10:15:30Z gw7 app - - [a@32473 p="x\\]y" q="c:\\dir"][b@32473 n="1" s="\\"\\\\"][c] done [ok]',
    syslog(
      20,
      10,
      { time: "2025-03-04T10:15:30Z", host: "gw7", service: "app", message: "done [ok]" },
      { "syslog.sd": { "a@32473": { p: "x]y", q: "c:\\dir" }, "b@32473": { n: "1", s: '"\\' }, c: {} } },
    ),
  ],
  [
    "<14>1 2040-02-01T00:00:00.000000001-00:30 - app 12 ID7 - \ufeffcafé",
    syslog(
      1,
      9,
      { time: "2040-02-01T00:30:00.000000001Z", service: "app", message: "café" },
      { "syslog.procid": "12", "syslog.msgid": "ID7" },
    ),
  ],
  ["<14>1 - gw7 app - - -", syslog(1, 9, { host: "gw7", service: "app", message: "" })],
  ['<14>1 - gw7 app - - [a p="open', syslog(1, 9, { host: "gw7", service: "app", message: '[a p="open' })],
  [
    "<14>1 2025-02-30T10:15:30Z gw7 app - - - no such day",
    syslog(1, 9, { host: "gw7", service: "app", message: "no such day" }),
  ],
  ["<192>out of range", { host: SENDER, message: "<192>out of range" }],
  ["42 is no length, and this: no tag", { host: SENDER, message: "42 is no length, and this: no tag" }],
];

export const LOGCAT_CASES = [
  [
    "03-04 10:15:30.250   812   830 W Cash Box: jam: slot 2",
    {
      time: "03-04T10:15:30.250Z",
      severityNumber: 13,
      service: "Cash Box",
      message: "jam: slot 2",
      fields: { "process.pid": 812, "thread.id": 830 },
    },
  ],
  [
    "2025-03-04 10:15:30.250 1 2 V a:b     :  indented",
    {
      time: "2025-03-04T10:15:30.250Z",
      severityNumber: 1,
      service: "a:b",
      message: " indented",
      fields: { "process.pid": 1, "thread.id": 2 },
    },
  ],
  [
    "03-04 10:15:30.250 1 2 D quiet:",
    {
      time: "03-04T10:15:30.250Z",
      severityNumber: 5,
      service: "quiet",
      message: "",
      fields: { "process.pid": 1, "thread.id": 2 },
    },
  ],
  [
    "E/Net (wifi)(  77): down (3): again",
    { severityNumber: 17, service: "Net (wifi)", message: "down (3): again", fields: { "process.pid": 77 } },
  ],
  [
    "03-04 10:15:30.250 F/libc    ( 9): abort",
    {
      time: "03-04T10:15:30.250Z",
      severityNumber: 21,
      service: "libc",
      message: "abort",
      fields: { "process.pid": 9 },
    },
  ],
  ["--------- beginning of main", { message: "--------- beginning of main" }],
  ["03-04 10:15:30.250 1 2 Q odd: level", { message: "03-04 10:15:30.250 1 2 Q odd: level" }],
];

/** A printed event, less what the case cannot know: the sender's name, the year, the time of arrival. */
export function comparable({ time, severity, ...event }, expected, sender) {
  const stated = expected.time && { time: time.slice(-expected.time.length) };
  return { ...event, ...stated, ...(event.host !== undefined && event.host === sender && { host: SENDER }) };
}
