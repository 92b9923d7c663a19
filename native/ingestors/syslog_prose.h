// Tells the first word of a message from a host, by the signs that src/parsers/syslog-prose.ts explains.
#pragma once

#include "syslog_time.h"

// Whether the `length` bytes at `word` are one of `words`, each of which has a space after it. Case does not matter.
static inline bool is_among(const char* word, size_t length, const char* words) {
  for (; *words; words += strcspn(words, " ") + 1) {
    if (strcspn(words, " ") == length && strncasecmp(word, words, length) == 0) return true;
  }
  return false;
}

// Such as `eth0` or `GigabitEthernet0/1`.
static inline bool is_interface(const char* word, size_t length) {
  const size_t name = strspn(word, LETTERS "-"), number = strspn(word + name, DIGITS);
  if (name == 0 || number == 0) return false;
  size_t end = name + number;
  if (end == length) return is_among(word, name, "eth ether wlan vlan ppp ");
  while (word[end] == '/' && is_digit(word[end + 1])) end += 1 + strspn(word + end + 1, DIGITS);
  return end == length;
}

// `rest` is what follows the word and its space.
static inline bool begins_prose(const char* word, const char* rest) {
  static const char OPENERS[] =
      "a an the no new not cannot unable invalid unknown bad error warning failure interface link port line user login "
      "logout authentication session connection client configuration system dhcp ntp starting stopping restarting "
      "rebooting sending connecting loading using waiting ";
  const size_t length = strlen(word), next_length = strcspn(rest, " ");
  if (rest[next_length] && is_among(rest, next_length, "is are was were has have of from to for ")) return true;
  if (strspn(rest, LETTERS DIGITS "_") == 0 || strncasecmp(rest, "last message repeated", 21) == 0) return false;
  const bool is_past_tense = length >= 6 && strspn(word, LETTERS) == length && strcasecmp(word + length - 2, "ed") == 0;
  return is_past_tense || is_among(word, length, OPENERS) || is_interface(word, length);
}
