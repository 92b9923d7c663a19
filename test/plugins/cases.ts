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

export const SYSLOG_CASES = [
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
