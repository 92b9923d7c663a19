#include "syslog_parser.h"

#include <stdio.h>
#include <stdlib.h>

#include "syslog_prose.h"
#include "syslog_time.h"

#define MAX_PROGRAM_BYTES 128

const char* const SYSLOG_SEVERITY_NAMES[8] = {"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"};

static const char* const FACILITIES[] = {"kern",   "user",     "mail",    "daemon", "auth",     "syslog",
                                         "lpr",    "news",     "uucp",    "cron",   "authpriv", "ftp",
                                         "ntp",    "security", "console", "clock",  "local0",   "local1",
                                         "local2", "local3",   "local4",  "local5", "local6",   "local7"};

static bool scan_priority(char** cursor, syslog_message* parsed) {
  char* at = *cursor;
  int64_t priority;
  skip_spaces(&at);
  if (!(skip(&at, "<") && scan_number(&at, 1, 3, &priority) && skip(&at, ">")) || priority > 191) return false;
  parsed->facility = (int)priority / 8;
  parsed->severity = (int)priority % 8;
  skip_spaces(&at);
  *cursor = at;
  return true;
}

// `daemon.err `, which BusyBox and OpenWrt write in place of a priority.
static bool scan_named_priority(char** cursor, syslog_message* parsed) {
  char* at = *cursor;
  const int facility = scan_word(&at, FACILITIES, COUNT(FACILITIES), ".");
  if (facility < 0) return false;
  const int severity = skip(&at, "warn ") ? 4 : scan_word(&at, SYSLOG_SEVERITY_NAMES, 8, " ");
  if (severity < 0) return false;
  parsed->facility = facility;
  parsed->severity = severity;
  *cursor = at;
  return true;
}

// A time in a doubtful zone is left unread, and kept as it is written from `start` to `end`.
static void set_time(syslog_message* parsed, const syslog_time* time, int64_t now, const char* start, const char* end) {
  if (time->has_doubtful_zone)
    snprintf(parsed->doubtful_time, sizeof parsed->doubtful_time, "%.*s", (int)(end - start), start);
  else
    parsed->time = unix_nanoseconds(&time->civil, now);
}

static bool scan_counter(char** cursor) {
  char* at = *cursor;
  int64_t counter;
  if (!scan_number(&at, 1, 10, &counter) || !skip(&at, ": ")) return false;
  *cursor = at;
  return true;
}

// The length of the host's name that is next, or 0.
static size_t host_length(char* word) {
  // The words with which a message often begins where a host might stand.
  static const char* const NO_HOST[] = {"TRACE",   "DEBUG", "INFO",     "NOTICE", "WARN",
                                        "WARNING", "ERROR", "CRITICAL", "FATAL",  "last message repeated"};
  char* at = word;
  if (scan_word(&at, NO_HOST, COUNT(NO_HOST), " ") >= 0 || scan_word(&at, NO_HOST, COUNT(NO_HOST), ":") >= 0) return 0;
  if (scan_named_priority(&at, &(syslog_message){0}) || strchr(".@/-", *word)) return 0;
  while ((unsigned char)*at >= 0x80 || (*at && strchr(LETTERS DIGITS "_.@/-", *at))) at++;
  const size_t length = (size_t)(at - word);
  return length > 255 || (length <= 10 && strspn(word, DIGITS) == length) ? 0 : length;
}

static size_t ipv6_length(const char* word) {
  const size_t length = strspn(word, DIGITS "abcdefABCDEF:.");
  const char* colon = memchr(word, ':', length);
  return colon && word[length - 1] != ':' && memchr(colon + 1, ':', length - (size_t)(colon + 1 - word)) ? length : 0;
}

// Ends the word at the cursor, and passes it. A lone dash is absent.
static const char* cut_word(char** at) {
  char* word = *at;
  *at += strcspn(word, " ");
  if (**at) *(*at)++ = '\0';
  return strcmp(word, "-") == 0 || !*word ? NULL : word;
}

static void put_json_text(FILE* json, const char* text, const char* end, bool has_escapes) {
  fputc('"', json);
  for (; text < end; text++) {
    if (has_escapes && *text == '\\' && strchr("\"\\]", text[1])) text++;
    if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
      fprintf(json, "\\u%04x", *text);
    else
      fputc(*text, json);
  }
  fputc('"', json);
}

static bool copy_sd_name(char** at, FILE* json, const char* before) {
  const char* name = *at;
  *at += strcspn(name, " =]\"");
  fputs(before, json);
  put_json_text(json, name, *at, false);
  fputc(':', json);
  return *at > name;
}

// [id name="value" …]…, as a map of maps.
static bool copy_structured_data(char** at, FILE* json) {
  for (const char* before = "{"; skip(at, "["); before = ",") {
    if (!copy_sd_name(at, json, before)) return false;
    fputc('{', json);
    for (const char* between = ""; skip(at, " "); between = ",") {
      if (!copy_sd_name(at, json, between) || !(skip(at, "=\"") || skip(at, "= \""))) return false;
      const char* value = *at;
      for (; **at && **at != '"'; ++*at) *at += **at == '\\' && (*at)[1];
      if (!skip(at, "\"")) return false;
      put_json_text(json, value, *at - 1, true);
    }
    if (!skip(at, "]")) return false;
    fputc('}', json);
  }
  fputc('}', json);
  return **at == ' ' || **at == '\0';
}

static void scan_structured_data(char** cursor, syslog_message* parsed) {
  char* at = *cursor;
  size_t length;
  FILE* json = *at == '[' ? open_memstream(&parsed->structured_data, &length) : NULL;
  const bool is_valid = json ? copy_structured_data(&at, json) : skip(&at, "-") && (*at == ' ' || *at == '\0');
  if (json) fclose(json);
  if (is_valid) {
    *cursor = at + (*at == ' ');
  } else {
    free(parsed->structured_data);
    parsed->structured_data = NULL;
  }
}

// The word after it is the host, whatever it looks like, so the time's scanner is not shown it.
static bool scan_rfc3339_time(char** cursor, syslog_time* time) {
  char* clock = strchr(*cursor, ':');
  char* end = clock ? strchr(clock, ' ') : NULL;
  if (!end) return false;
  *end = '\0';
  const bool is_time = scan_iso_time(cursor, time);
  *end = ' ';
  return is_time;
}

static bool parse_rfc5424(char* at, syslog_message* parsed, int64_t now, bool has_priority) {
  syslog_time time = {0};
  if (!skip(&at, "1 ")) return false;
  if (!((has_priority && skip(&at, "-")) || scan_rfc3339_time(&at, &time)) || !skip(&at, " ")) return false;
  const char* field = at;
  for (int count = 0; count < 3; count++, field++) {
    if (*field == ' ' || !(field = strchr(field, ' '))) return false;
  }
  // Some devices put the version before a line of the older kind.
  const char* end = field + strcspn(field, " ");
  if (end == field || !(strncmp(field, "- ", 2) == 0 || !*end || end[1] == '-' || end[1] == '[')) return false;
  if (time.civil.year) parsed->time = unix_nanoseconds(&time.civil, now);
  parsed->host = cut_word(&at);
  parsed->program = cut_word(&at);
  parsed->procid = cut_word(&at);
  parsed->msgid = cut_word(&at);
  scan_structured_data(&at, parsed);
  skip(&at, "\xef\xbb\xbf");
  parsed->message = at;
  return true;
}

// Such as `%SYS-5-CONFIG_I`, with which Cisco begins a message.
static bool is_mnemonic(const char* at) {
  if (*at != '%') return false;
  for (const char* end = at + 1 + strspn(at + 1, LETTERS DIGITS "_-"); at + 3 < end; at++) {
    if (at[0] == '-' && is_digit(at[1]) && at[2] == '-') return true;
  }
  return false;
}

// [61: ][host: ][000061: ][Mar  4 10:15:30.120[ zone]: ]message
static bool parse_cisco(char* at, syslog_message* parsed, int64_t now, bool has_priority) {
  skip(&at, ": ");
  const bool has_counter = scan_counter(&at);
  scan_counter(&at);
  char* host = at;
  const bool is_uptime = is_digit(*host) && host[strspn(host, DIGITS "ywdh")] == ':';
  at += is_uptime ? 0 : host_length(host);
  char* host_end = at;
  if (!skip(&at, ": ")) at = host_end = host;
  scan_counter(&at);
  const char* time_start = at;
  syslog_time time;
  if (scan_time(&at, &time)) {
    const size_t zone_length = *at == ' ' ? strspn(at + 1, LETTERS) : 0;
    if (zone_length >= 2 && zone_length <= 7 && at[1 + zone_length] == ':') {
      time.has_doubtful_zone |= !time.civil.has_offset;
      at += 1 + zone_length;
    }
    const char* time_end = at;
    if (!(skip(&at, ": ") || skip(&at, " : ")) || !(is_mnemonic(at) || (has_counter && has_priority))) return false;
    set_time(parsed, &time, now, time_start, time_end);
  } else if (!has_counter || !is_mnemonic(at)) {
    return false;
  }
  if (host_end > host) {
    *host_end = '\0';
    parsed->host = host;
  }
  parsed->message = at;
  return true;
}

// `program[pid]: `, where the name may have spaces, or `program: ` or `program[pid] `, where it may not.
static void parse_tag(char* at, syslog_message* parsed, bool follows_header) {
  char* name_end = at + strcspn(at, ":[{}\"=|<>\t");
  char* rest = name_end;
  char* procid = NULL;
  parsed->message = at;
  if (name_end == at || name_end - at > MAX_PROGRAM_BYTES || name_end[-1] == ' ' || scan_counter(&at)) return;
  const bool has_spaces = memchr(at, ' ', (size_t)(name_end - at));
  if (skip(&rest, "[")) {
    procid = rest;
    rest += strspn(rest, DIGITS);
    if (rest == procid || !skip(&rest, "]")) return;
  } else if (has_spaces) {
    return;
  }
  // With no header before it, `list[3] is empty` is only a message.
  const bool needs_no_colon =
      procid && !has_spaces && *rest == ' ' && (follows_header || (rest[1] == '(' && strstr(rest, "):")));
  if (!needs_no_colon && (!skip(&rest, ":") || (*rest != ' ' && *rest != '\0' && !procid))) return;
  *name_end = '\0';
  if (procid) procid[strspn(procid, DIGITS)] = '\0';
  parsed->program = at;
  parsed->procid = procid;
  parsed->message = rest + (*rest == ' ');
}

// ` [1741083330.250]`, which is exact and needs no zone.
static void scan_logread_time(char** cursor, syslog_message* parsed) {
  char* at = *cursor;
  int64_t seconds;
  if (!skip(&at, " [") || !scan_number(&at, 1, 10, &seconds)) return;
  const int64_t nanoseconds = scan_fraction(&at);
  if (!skip(&at, "]")) return;
  char* after = at;
  if (!skip(&after, " ") || !scan_named_priority(&after, parsed)) return;
  parsed->time = (uint64_t)seconds * NANOSECONDS_PER_SECOND + (uint64_t)nanoseconds;
  *cursor = at;
}

// AIX says that it has forwarded a line, Cisco may put a colon after the name, and some UniFi devices give their name
// twice.
static void scan_host(char** cursor, syslog_message* parsed) {
  if (skip(cursor, "- ") || skip(cursor, "(none) ")) return;
  char* host = *cursor;
  const bool is_forwarded = skip(&host, "Message forwarded from ");
  char* end = host + (ipv6_length(host) ? ipv6_length(host) : host_length(host));
  char* at = end;
  const bool has_colon = is_forwarded || (strncmp(end, ": ", 2) == 0 && is_mnemonic(end + 2));
  if (end == host || !skip(&at, has_colon ? ": " : " ")) return;
  *end = '\0';
  parsed->host = host;
  skip_spaces(&at);
  scan_word(&at, &parsed->host, 1, " ");
  *cursor = at;
}

// UniFi puts its MAC address, model and firmware before the program.
static void scan_device(char** cursor, syslog_message* parsed) {
  char* device = *cursor;
  skip(&device, "(\"");
  char* end = device + strspn(device, LETTERS DIGITS "_,.+-");
  char* comma = memchr(device, ',', (size_t)(end - device));
  if (!comma) return;
  const char* mac = comma - device == 12 ? device : comma + 1;
  char* at = end;
  if (strspn(mac, DIGITS "abcdefABCDEF") != 12 || mac[12] != ',' || !(skip(&at, ": ") || skip(&at, "\") "))) return;
  skip(&at, ": ");
  *end = '\0';
  parsed->device = device;
  *cursor = at;
}

// A device with no clock writes a dash, and then a host and a program.
static bool scan_no_time(char** cursor) {
  char* at = *cursor;
  if (!skip(&at, "- ")) return false;
  const char* program = strchr(at, ' ');
  if (!program || !strchr(program + 1, ' ') || strchr(program + 1, ' ')[-1] != ':') return false;
  *cursor = at;
  return true;
}

static bool parse_rfc3164(char* at, syslog_message* parsed, int64_t now, bool has_priority) {
  if (!(has_priority && scan_no_time(&at))) {
    skip(&at, "1 ");
    const char* time_start = at;
    syslog_time time;
    if (!scan_time(&at, &time)) return false;
    set_time(parsed, &time, now, time_start, at);
    scan_logread_time(&at, parsed);
    skip(&at, ":");
  }
  skip_spaces(&at);
  const size_t first_word = strcspn(at, " ");
  const bool host_has_colon = first_word > 0 && at[first_word - 1] == ':';
  char* const start = at;
  scan_host(&at, parsed);
  const char* const after_host = at;
  scan_named_priority(&at, parsed);
  scan_device(&at, parsed);
  // Cisco ends its header with a colon, and names no program.
  if ((skip(&at, ": ") || host_has_colon) && *at == '%')
    parsed->message = at;
  else
    parse_tag(at, parsed, true);
  const bool has_only_a_host = parsed->host == start && !host_has_colon && !parsed->program && at == after_host;
  if (has_only_a_host && begins_prose(start, start + first_word + 1)) {
    start[first_word] = ' ';
    parsed->host = NULL;
    parsed->message = start;
  }
  return true;
}

// Colours that begin only in the message are the message's own.
static void remove_header_colours(char* line) {
  char* to = strstr(line, "\x1b[");
  const char *colon = strstr(line, ": "), *version = strstr(line, ">1 ");
  if (!to || (colon && colon < to) || (version && version < to)) return;
  for (const char* from = to; (*to = *from);) {
    const char* end = from[0] == '\x1b' && from[1] == '[' ? from + 2 + strspn(from + 2, DIGITS ";") : "";
    if (*end == 'm')
      from = end + 1;
    else
      from++, to++;
  }
}

syslog_message parse_syslog(char* line, int64_t now) {
  syslog_message parsed = {.facility = -1, .severity = -1, .message = line};
  remove_header_colours(line);
  const bool has_priority = scan_priority(&line, &parsed);
  if (parse_rfc5424(line, &parsed, now, has_priority) || parse_cisco(line, &parsed, now, has_priority)) return parsed;
  if (!parse_rfc3164(line, &parsed, now, has_priority) && has_priority) parse_tag(line, &parsed, false);
  return parsed;
}
