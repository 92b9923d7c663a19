// The timestamps of syslog's dialects.
#pragma once

#include <strings.h>

#include "scan.h"
#include "zone_abbreviations.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LETTERS CAPITALS "abcdefghijklmnopqrstuvwxyz"

typedef struct {
  civil_time civil;
  bool has_doubtful_zone;  // An abbreviation that is ambiguous or unknown.
} syslog_time;

// The index of the word that is next and is followed by `ending`, or -1.
static inline int scan_word(char** cursor, const char* const* words, int count, const char* ending) {
  for (int index = 0; index < count; index++) {
    char* at = *cursor;
    if (!skip(&at, words[index]) || !skip(&at, ending)) continue;
    *cursor = at;
    return index;
  }
  return -1;
}

// A space or the end of the line, with or without a colon before it.
static inline bool ends_a_word(const char* at) { return strchr(" ", at[*at == ':']); }

// A space and a year, unless the time has one already.
static inline void scan_late_year(char** cursor, civil_time* time) {
  char* at = *cursor;
  int64_t year;
  if (time->year || !skip(&at, " ") || !scan_number(&at, 4, 4, &year) || !ends_a_word(at)) return;
  if (year < 1970 || year >= 2200) return;
  time->year = year;
  *cursor = at;
}

// Z, [ ]+01, [ ][UTC]+0100, [ ][UTC]+01:00 or [ ]UTC+1.
static inline void scan_offset(char** cursor, civil_time* time) {
  time->has_offset = skip(cursor, "Z") || skip(cursor, "z");
  char* at = *cursor;
  skip(&at, " ");
  const bool is_named = skip(&at, "UTC") || skip(&at, "GMT");
  if (time->has_offset || (*at != '+' && *at != '-')) return;
  const int64_t sign = *at++ == '-' ? -1 : 1;
  int64_t hours, minutes = 0;
  if (scan_number(&at, 4, 4, &minutes)) {
    hours = minutes / 100;
  } else {
    if (!scan_number(&at, is_named ? 1 : 2, 2, &hours)) return;
    const bool has_minutes = at[0] == ':' && is_digit(at[1]) && skip(&at, ":");
    if (has_minutes ? !scan_number(&at, 2, 2, &minutes) : hours > 14) return;
  }
  if (!ends_a_word(at)) return;
  time->has_offset = true;
  time->offset_seconds = sign * (hours * 3600 + minutes % 100 * 60);
  *cursor = at;
}

// Nearly every abbreviation ends in T, for "time". One that is not known is a zone only if a year follows it, or a
// whole header does: a host, and then a program or Cisco's percent sign.
static inline bool is_unknown_zone(char* word) {
  static const char* const NO_ZONE[] = {"HOST", "TEST", "IOT",  "NAT",  "NET",  "EAST", "LEFT", "PORT",
                                        "BOOT", "ROOT", "INIT", "UNIT", "MQTT", "UART", "POST"};
  char* at = word;
  if (scan_word(&at, NO_ZONE, COUNT(NO_ZONE), " ") >= 0) return false;
  if (!skip(&at, "ChST") && !skip(&at, "MSD")) {
    const size_t length = strspn(word, CAPITALS);
    if (length < 3 || length > 5 || word[length - 1] != 'T' || (length == 5 && !strchr("SD", word[3]))) return false;
    at += length;
  }
  char* after_year = at;
  scan_late_year(&after_year, &(civil_time){0});
  if (after_year > at && *after_year == ' ') return true;
  if (!skip(&at, " ") || strspn(at, LETTERS DIGITS "_") == 0) return false;
  at += strspn(at, LETTERS DIGITS "_.-");
  if (!skip(&at, " ")) return false;
  const size_t program_length = strspn(at, LETTERS DIGITS "_./-");
  if (program_length == 0) return *at == '%';
  at += program_length;
  int64_t pid;
  if (skip(&at, "[") && !(scan_number(&at, 1, 10, &pid) && skip(&at, "]"))) return false;
  return skip(&at, ": ");
}

static inline void scan_abbreviation(char** cursor, syslog_time* time) {
  // A host may well have one of these names, so each is a zone only before a colon or another word that could be the
  // host.
  static const char* const WORDS[] = {"ART", "CAT", "EAT", "ICT", "MET", "WEST", "WET"};
  char* word = *cursor;
  if (!skip(&word, " ")) return;
  char* at = word;
  if (scan_word(&at, WORDS, COUNT(WORDS), " ") >= 0 && at[strcspn(at, " :[")] != ' ') return;
  for (int index = 0; index < COUNT(ZONE_ABBREVIATIONS); index++) {
    at = word;
    if (!skip(&at, ZONE_ABBREVIATIONS[index].name) || !ends_a_word(at)) continue;
    *cursor = at;
    if (time->civil.has_offset) return;
    time->has_doubtful_zone = ZONE_ABBREVIATIONS[index].minutes_ahead == AMBIGUOUS;
    time->civil.has_offset = true;
    time->civil.offset_seconds = ZONE_ABBREVIATIONS[index].minutes_ahead * 60;
    return;
  }
  if (!is_unknown_zone(word)) return;
  *cursor = word + strcspn(word, " ");
  time->has_doubtful_zone = !time->civil.has_offset;
}

// 10:15:30[.120][ PM][ 2025][zone][ 2025]
static inline bool scan_from_clock(char** at, syslog_time* time) {
  static const char* const HALVES[] = {" AM", " PM"};
  if (!scan_time_of_day(at, &time->civil)) return false;
  skip(at, ".");
  char* after_half = *at;
  const int half = scan_word(&after_half, HALVES, COUNT(HALVES), "");
  if (half >= 0 && ends_a_word(after_half)) {
    time->civil.hour = time->civil.hour % 12 + 12 * half;
    *at = after_half;
  }
  scan_late_year(at, &time->civil);
  scan_offset(at, &time->civil);
  scan_abbreviation(at, time);
  scan_late_year(at, &time->civil);
  return ends_a_word(*at);
}

static inline bool scan_iso_time(char** cursor, syslog_time* time) {
  char* at = *cursor;
  *time = (syslog_time){0};
  civil_time* date = &time->civil;
  if (!(scan_number(&at, 4, 4, &date->year) && (skip(&at, "-") || skip(&at, "/")) &&
        scan_number(&at, 2, 2, &date->month) && (skip(&at, "-") || skip(&at, "/")) &&
        scan_number(&at, 2, 2, &date->day) && (skip(&at, "T") || skip(&at, "t") || skip(&at, " ")) && date->year > 0 &&
        scan_from_clock(&at, time))) {
    return false;
  }
  *cursor = at;
  return true;
}

// [Tue ][2025 ]Mar  4 [2025 ]10:15:30
static inline bool scan_bsd_time(char** cursor, syslog_time* time) {
  static const char* const WEEKDAYS[] = {"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};
  static const char* const MONTHS[] = {"Jan ", "Feb ", "Mar ", "Apr ", "May ", "Jun ",
                                       "Jul ", "Aug ", "Sep ", "Oct ", "Nov ", "Dec "};
  char* at = *cursor;
  *time = (syslog_time){0};
  civil_time* date = &time->civil;
  scan_word(&at, WEEKDAYS, COUNT(WEEKDAYS), " ");
  if (scan_number(&at, 4, 4, &date->year) && !(date->year >= 1970 && date->year < 2200 && skip(&at, " "))) return false;
  for (int index = 0; index < COUNT(MONTHS); index++) {
    if (strncasecmp(at, MONTHS[index], 4) == 0) date->month = index + 1;
  }
  if (date->month == 0) return false;
  at += 4;
  skip(&at, " ");
  if (!(scan_number(&at, 1, 2, &date->day) && skip(&at, " "))) return false;
  if (scan_number(&at, 4, 4, &date->year) && !skip(&at, " ")) return false;
  if (!scan_from_clock(&at, time)) return false;
  *cursor = at;
  return true;
}

// Cisco puts a mark before the time of a clock that is not synchronised.
static inline bool scan_time(char** cursor, syslog_time* time) {
  char* at = *cursor + (**cursor == '*' || **cursor == '.');
  if (!scan_iso_time(&at, time) && !scan_bsd_time(&at, time)) return false;
  *cursor = at;
  return true;
}
