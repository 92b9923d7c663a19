#include "syslog_parser.h"

#include <stdio.h>
#include <stdlib.h>

#include "scan.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define MAX_PROGRAM_BYTES 128

const char* const SYSLOG_SEVERITY_NAMES[8] = {"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"};

static const char* const FACILITIES[] = {"kern",   "user",     "mail",    "daemon", "auth",     "syslog",
                                         "lpr",    "news",     "uucp",    "cron",   "authpriv", "ftp",
                                         "ntp",    "security", "console", "clock",  "local0",   "local1",
                                         "local2", "local3",   "local4",  "local5", "local6",   "local7"};
static const char* const MONTHS[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
static const char* const WEEKDAYS[] = {"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};

// The index of the word that is next and is followed by `ending`, or -1.
static int scan_word(char** cursor, const char* const* words, int count, const char* ending) {
  for (int index = 0; index < count; index++) {
    char* at = *cursor;
    if (!skip(&at, words[index]) || !skip(&at, ending)) continue;
    *cursor = at;
    return index;
  }
  return -1;
}

static bool scan_priority(char** cursor, syslog_message* parsed) {
  char* at = *cursor;
  int64_t priority;
  if (!(skip(&at, "<") && scan_number(&at, 1, 3, &priority) && skip(&at, ">")) || priority > 191) return false;
  parsed->facility = (int)priority / 8;
  parsed->severity = (int)priority % 8;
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

static bool scan_iso_time(char** cursor, civil_time* time) {
  char* at = *cursor;
  *time = (civil_time){0};
  if (!(scan_number(&at, 4, 4, &time->year) && skip(&at, "-") && scan_number(&at, 2, 2, &time->month) &&
        skip(&at, "-") && scan_number(&at, 2, 2, &time->day) && (skip(&at, "T") || skip(&at, " ")) &&
        scan_time_of_day(&at, time))) {
    return false;
  }
  time->has_offset = skip(&at, "Z");
  if (!time->has_offset && (*at == '+' || *at == '-')) {
    const int64_t sign = *at++ == '-' ? -1 : 1;
    int64_t hours, minutes;
    if (scan_number(&at, 4, 4, &minutes))
      hours = minutes / 100;
    else if (!(scan_number(&at, 2, 2, &hours) && skip(&at, ":") && scan_number(&at, 2, 2, &minutes)))
      return false;
    time->has_offset = true;
    time->offset_seconds = sign * (hours * 3600 + minutes % 100 * 60);
  }
  *cursor = at;
  return time->year > 0;
}

// [Tue ]Mar  4 [2025 ]10:15:30[.120][ 2025]
static bool scan_bsd_time(char** cursor, civil_time* time) {
  char* at = *cursor;
  *time = (civil_time){0};
  scan_word(&at, WEEKDAYS, COUNT(WEEKDAYS), " ");
  time->month = scan_word(&at, MONTHS, COUNT(MONTHS), " ") + 1;
  skip(&at, " ");
  if (!(time->month > 0 && scan_number(&at, 1, 2, &time->day) && skip(&at, " "))) return false;
  if (scan_number(&at, 4, 4, &time->year) && !skip(&at, " ")) return false;
  if (!scan_time_of_day(&at, time)) return false;
  char* after_year = at;
  int64_t year;
  const bool has_year = skip(&after_year, " ") && scan_number(&after_year, 4, 4, &year) && strchr(" :", *after_year);
  if (!time->year && has_year && year >= 1970 && year < 2200) {
    time->year = year;
    at = after_year;
  }
  *cursor = at;
  return true;
}

static bool scan_time(char** cursor, civil_time* time) {
  char* at = *cursor;
  if (!scan_iso_time(&at, time) && !(at = *cursor, scan_bsd_time(&at, time))) return false;
  *cursor = at;
  return true;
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
      if (!copy_sd_name(at, json, between) || !skip(at, "=\"")) return false;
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

static bool parse_rfc5424(char* at, syslog_message* parsed) {
  civil_time time = {0};
  if (!skip(&at, "1 ") || !(skip(&at, "-") || scan_iso_time(&at, &time)) || !skip(&at, " ")) return false;
  const char* field = at;
  for (int count = 0; count < 4; count++, field++) {
    if (*field == ' ' || !(field = strchr(field, ' '))) return false;
  }
  parsed->time = time.year ? unix_nanoseconds(&time, 0) : 0;
  parsed->host = cut_word(&at);
  parsed->program = cut_word(&at);
  parsed->procid = cut_word(&at);
  parsed->msgid = cut_word(&at);
  scan_structured_data(&at, parsed);
  skip(&at, "\xef\xbb\xbf");
  parsed->message = at;
  return true;
}

// 61: [host: ][*]Mar  4 10:15:30.120[ UTC]: message
static bool parse_cisco(char* at, syslog_message* parsed, int64_t now) {
  int64_t counter;
  civil_time time;
  if (!scan_number(&at, 1, 10, &counter) || !skip(&at, ": ")) return false;
  char* host = at;
  char* host_end = at + strcspn(at, " :");
  if (host_end > host && strncmp(host_end, ": ", 2) == 0)
    at = host_end + 2;
  else
    host_end = NULL;
  at += *at == '*' || *at == '.';
  if (!scan_time(&at, &time)) return false;
  if (skip(&at, " UTC") || skip(&at, " GMT"))
    time.has_offset = true;
  else if (skip(&at, " "))
    at += strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  if (!skip(&at, ": ")) return false;
  if (host_end) {
    *host_end = '\0';
    parsed->host = host;
  }
  parsed->time = unix_nanoseconds(&time, now);
  parsed->message = at;
  return true;
}

// `program[pid]: `, where the name may have spaces, or `program: `, where it may not.
static void parse_tag(char* at, syslog_message* parsed) {
  char* name_end = at + strcspn(at, ":[");
  char* rest = name_end;
  char* procid = NULL;
  parsed->message = at;
  if (name_end == at || name_end - at > MAX_PROGRAM_BYTES || name_end[-1] == ' ') return;
  if (skip(&rest, "[")) {
    procid = rest;
    rest += strspn(rest, "0123456789");
    if (rest == procid || !skip(&rest, "]")) return;
  } else if (memchr(at, ' ', (size_t)(name_end - at))) {
    return;
  }
  if (!skip(&rest, ":") || (*rest != ' ' && *rest != '\0' && !procid)) return;
  *name_end = '\0';
  if (procid) rest[-2] = '\0';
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

static bool parse_rfc3164(char* at, syslog_message* parsed, int64_t now) {
  civil_time time;
  if (!scan_time(&at, &time) || *at != ' ') return false;
  parsed->time = unix_nanoseconds(&time, now);
  scan_logread_time(&at, parsed);
  skip_spaces(&at);
  if (!scan_named_priority(&at, parsed)) {
    const size_t length = strcspn(at, " [");
    if (length > 0 && at[length] == ' ' && at[length - 1] != ':') {
      parsed->host = cut_word(&at);
      skip_spaces(&at);
      scan_named_priority(&at, parsed);
    }
  }
  parse_tag(at, parsed);
  return true;
}

syslog_message parse_syslog(char* line, int64_t now) {
  syslog_message parsed = {.facility = -1, .severity = -1, .message = line};
  const bool has_priority = scan_priority(&line, &parsed);
  if (has_priority && (parse_rfc5424(line, &parsed) || parse_cisco(line, &parsed, now))) return parsed;
  if (!parse_rfc3164(line, &parsed, now) && has_priority) parse_tag(line, &parsed);
  return parsed;
}
