#pragma once

#include <stdint.h>
#include <time.h>

// Seconds that local time is ahead of UTC.
static inline int64_t local_offset_at(int64_t seconds) {
  // Calendars repeat every 28 years, which brings any date that we take within reach of time_t.
  const int64_t cycle = (28 * 365 + 7) * INT64_C(86400);
  const time_t near = (time_t)(seconds > INT32_MAX ? seconds - ((seconds - INT32_MAX) / cycle + 1) * cycle : seconds);
  struct tm local;
  return localtime_r(&near, &local) ? local.tm_gmtoff : 0;
}
