// Android's logcat from standard input, in the threadtime, time and brief layouts.
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "line.h"
#include "scan.h"

struct lj_ingest_plugin {
  lj_record_callback callback;
  void* user;
  int read_error;
  line_buffer line;
};

// The pointers are into the line. A null tag means that it did not parse.
typedef struct {
  civil_time time;
  int32_t severity;
  char *pid, *thread, *tag, *message;
} logcat_line;

static bool scan_level(char** at, logcat_line* parsed) {
  static const char LEVELS[] = "VDIWEFA";
  static const int32_t SEVERITIES[] = {1, 5, 9, 13, 17, 21, 21};
  const char* level = **at ? strchr(LEVELS, **at) : NULL;
  if (!level) return false;
  parsed->severity = SEVERITIES[level - LEVELS];
  ++*at;
  return true;
}

// [2025-]03-04 10:15:30.250
static bool scan_stamp(char** cursor, civil_time* stamp) {
  char* at = *cursor;
  civil_time time = {0};
  if (scan_number(&at, 4, 4, &time.year) && !skip(&at, "-")) return false;
  if (!(scan_number(&at, 2, 2, &time.month) && skip(&at, "-") && scan_number(&at, 2, 2, &time.day) && skip(&at, " ") &&
        scan_time_of_day(&at, &time) && skip_spaces(&at))) {
    return false;
  }
  *stamp = time;
  *cursor = at;
  return true;
}

static bool scan_id(char** at, char** id) {
  int64_t value;
  *id = *at;
  return scan_number(at, 1, 10, &value);
}

static void accept_tag(logcat_line* parsed, char* tag, char* end, char* message) {
  while (end > tag && end[-1] == ' ') end--;
  *end = '\0';
  parsed->tag = tag;
  parsed->message = message + (*message == ' ');
  parsed->pid[strspn(parsed->pid, "0123456789")] = '\0';
}

// 812   830 W Cash Box: jam: slot 2
static bool parse_threadtime(char* at, logcat_line* parsed) {
  char* thread;
  if (!(scan_id(&at, &parsed->pid) && skip_spaces(&at) && scan_id(&at, &thread) && skip_spaces(&at) &&
        scan_level(&at, parsed) && skip(&at, " "))) {
    return false;
  }
  char* colon = strchr(at, ':');
  while (colon && colon[1] != ' ' && colon[1] != '\0') colon = strchr(colon + 1, ':');
  if (!colon) return false;
  accept_tag(parsed, at, colon, colon + 1);
  parsed->thread = thread;
  thread[strspn(thread, "0123456789")] = '\0';
  return true;
}

// W/Cash Box(  812): jam: slot 2
static bool parse_brief(char* tag, logcat_line* parsed) {
  if (!scan_level(&tag, parsed) || !skip(&tag, "/")) return false;
  for (char* bracket = strchr(tag, '('); bracket; bracket = strchr(bracket + 1, '(')) {
    char* at = bracket + 1;
    skip_spaces(&at);
    if (!scan_id(&at, &parsed->pid) || !skip(&at, "):")) continue;
    accept_tag(parsed, tag, bracket, at);
    return true;
  }
  return false;
}

static logcat_line parse_logcat(char* line) {
  logcat_line parsed = {0};
  char* at = line;
  const bool has_stamp = scan_stamp(&at, &parsed.time);
  return (has_stamp && parse_threadtime(at, &parsed)) || parse_brief(at, &parsed) ? parsed
                                                                                  : (logcat_line){.message = line};
}

static void emit(lj_ingest_plugin* plugin) {
  if (line_finish(&plugin->line) && plugin->callback) {
    const logcat_line parsed = parse_logcat(plugin->line.text);
    lj_attribute fields[3];
    size_t count = 0;
    if (parsed.pid) fields[count++] = (lj_attribute){"process.pid", parsed.pid, LJ_ATTRIBUTE_INTEGER};
    if (parsed.thread) fields[count++] = (lj_attribute){"thread.id", parsed.thread, LJ_ATTRIBUTE_INTEGER};
    if (plugin->line.is_cut) fields[count++] = CUT_ATTRIBUTE;
    plugin->callback(plugin->user, &(lj_log_record){
                                       .timestamp_unix_ns = unix_nanoseconds(&parsed.time, time(NULL)),
                                       .severity_number = parsed.severity,
                                       .body = parsed.message,
                                       .attributes = fields,
                                       .attributes_len = count,
                                       .service_name = parsed.tag,
                                   });
  }
  line_clear(&plugin->line);
}

int lj_ingest_feed(lj_ingest_plugin* plugin, const uint8_t* bytes, size_t length) {
  for (size_t i = 0; i < length; i++) {
    if (bytes[i] == '\n')
      emit(plugin);
    else
      line_add(&plugin->line, bytes[i]);
  }
  return 0;
}

int lj_ingest_fetch(lj_ingest_plugin* plugin) {
  uint8_t bytes[16384];
  for (ssize_t length; (length = read(STDIN_FILENO, bytes, sizeof bytes)) != 0;) {
    if (length > 0) {
      lj_ingest_feed(plugin, bytes, (size_t)length);
    } else if (errno == EAGAIN) {
      poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    } else if (errno != EINTR) {
      plugin->read_error = errno;
      return -1;
    }
  }
  emit(plugin);
  return 0;
}

const char* lj_ingest_last_error(lj_ingest_plugin* plugin) {
  return plugin->read_error ? strerror(plugin->read_error) : NULL;
}

lj_ingest_plugin* lj_ingest_create(void) {
  tzset();
  return calloc(1, sizeof(lj_ingest_plugin));
}

void lj_ingest_set_callback(lj_ingest_plugin* plugin, lj_record_callback callback, void* user) {
  plugin->callback = callback;
  plugin->user = user;
}

void lj_ingest_free(lj_ingest_plugin* plugin) {
  if (plugin) emit(plugin);
  free(plugin);
}

const lj_ingest_descriptor* lj_ingest_descriptor_v1(void) {
  static const lj_ingest_descriptor descriptor = {
      sizeof descriptor, LJ_INGEST_ABI_MAJOR, LJ_INGEST_ABI_MINOR, "logcat", "Android logcat, from standard input",
      LJ_INGEST_ACTIVE,  {LJ_SIGNAL_LOGS},
  };
  return &descriptor;
}
