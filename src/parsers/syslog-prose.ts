// RFC 3164 puts the host after the time, but some devices go straight on to the message. If a program's name follows,
// the first word is the host. If none does, these signs tell `Link down on port 3` from `sw1 link down on port 3`.
// native/ingestors/syslog_prose.h has the same.

/** Words with which messages often begin. `router`, `switch` and `accounting` are absent, since devices are named so. */
const OPENERS =
  "a an the no new not cannot unable invalid unknown bad error warning failure interface link port line user login " +
  "logout authentication session connection client configuration system dhcp ntp starting stopping restarting rebooting " +
  "sending connecting loading using waiting";

/** Words with which a sentence goes on, and hardly ever begins. */
const CONTINUERS = "is are was were has have of from to for";

const anyOf = (words: string): string => words.replaceAll(" ", "|");

const PAST_TENSE = "[a-z]{4,}ed";
const INTERFACE = String.raw`(?:eth|ether|wlan|vlan|ppp)\d+|[a-z-]+\d+(?:/\d+)+`;

/** syslogd's own remark comes after a host and names no program. */
const PROSE = new RegExp(
  String.raw`(?:${anyOf(OPENERS)}|${PAST_TENSE}|${INTERFACE}) (?!last message repeated)\w|[^ ]+ (?:${anyOf(CONTINUERS)}) `,
  "iy",
);

/** Whether the word at `at` begins a sentence, and so is no host. */
export function beginsProse(text: string, at: number): boolean {
  PROSE.lastIndex = at;
  return PROSE.test(text);
}
