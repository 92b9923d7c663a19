// The ingest plugin ABI of logjet, version 1.1. A plugin is a shared library named liblj_NAME_ingest.so.
// Strings are NUL-terminated UTF-8. What a callback is handed need only last until it returns.
// SPDX-License-Identifier: Apache-2.0
#ifndef LOGJET_INGEST_H
#define LOGJET_INGEST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LJ_INGEST_ABI_MAJOR 1
#define LJ_INGEST_ABI_MINOR 1
#define LJ_EXPORT __attribute__((visibility("default")))

enum { LJ_INGEST_PASSIVE = 0, LJ_INGEST_ACTIVE = 1 };
enum { LJ_SIGNAL_LOGS = 1, LJ_SIGNAL_METRICS = 2, LJ_SIGNAL_TRACES = 4, LJ_SIGNAL_EVENTS = 8 };
enum { LJ_RECORD_LOGS = 1, LJ_RECORD_METRICS = 2, LJ_RECORD_TRACES = 3, LJ_RECORD_EVENTS = 4 };

enum {
  LJ_ATTRIBUTE_STRING = 0,
  LJ_ATTRIBUTE_INTEGER = 1,  // In decimal.
  LJ_ATTRIBUTE_LIST = 2,     // Strings, separated by commas.
  // logjet adds these two. Another host may take them for strings.
  LJ_ATTRIBUTE_JSON = 3,    // Any JSON value, for maps and booleans.
  LJ_ATTRIBUTE_SENDER = 4,  // Stands for the address that the bytes came from. Its value is not read.
};

typedef struct lj_ingest_descriptor {
  uint32_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  const char* name;  // Of a-z, 0-9, _ and -.
  const char* display_name;
  uint32_t mode;
  uint64_t reserved[8];  // The first is a mask of LJ_SIGNAL_*, where 0 means logs. The rest are 0.
} lj_ingest_descriptor;

typedef struct lj_attribute {
  const char* key;
  const char* value;
  int32_t value_type;
} lj_attribute;

// Any pointer may be null.
typedef struct lj_log_record {
  uint64_t timestamp_unix_ns;  // 0 for now.
  int32_t severity_number;     // OTLP's: 1 trace, 5 debug, 9 info, 13 warn, 17 error, 21 fatal.
  const char* severity_text;
  const char* body;
  const lj_attribute* attributes;
  size_t attributes_len;
  const char* event_name;
  const char* service_name;
  const char* scope_name;  // "lj-ingest-plugin" if this and the service are both null.
  const lj_attribute* resource_attrs;
  size_t resource_attrs_len;
  const lj_attribute* scope_attrs;
  size_t scope_attrs_len;
} lj_log_record;

// A ready-made OTLP export request, as protobuf.
typedef struct lj_ingest_record_v1 {
  uint32_t struct_size;
  uint32_t record_type;
  uint64_t timestamp_unix_ns;
  const uint8_t* payload;
  size_t payload_len;
  uint32_t flags;
  uint64_t reserved[4];
} lj_ingest_record_v1;

// The plugin defines this.
typedef struct lj_ingest_plugin lj_ingest_plugin;

// From an active plugin, either may block while the store catches up.
typedef void (*lj_record_callback)(void* user, const lj_log_record* record);
typedef void (*lj_generic_record_callback)(void* user, const lj_ingest_record_v1* record);

// Required. A passive plugin gets a context for each connection. Null is a failure.
LJ_EXPORT lj_ingest_plugin* lj_ingest_create(void);
LJ_EXPORT void lj_ingest_set_callback(lj_ingest_plugin* plugin, lj_record_callback callback, void* user);
// Bytes from the listener, split anywhere. It must not block. Anything but 0 closes the connection.
LJ_EXPORT int lj_ingest_feed(lj_ingest_plugin* plugin, const uint8_t* bytes, size_t length);
// It may still call back, with a last unterminated message.
LJ_EXPORT void lj_ingest_free(lj_ingest_plugin* plugin);

// For choice by name. Without it a plugin goes by its file's name.
LJ_EXPORT const lj_ingest_descriptor* lj_ingest_descriptor_v1(void);

// Makes the plugin active: it runs on a thread of its own, reading its own source and calling back. 0 is a clean end.
LJ_EXPORT int lj_ingest_fetch(lj_ingest_plugin* plugin);

// Optional.
LJ_EXPORT void lj_ingest_set_generic_callback(lj_ingest_plugin* plugin, lj_generic_record_callback callback,
                                              void* user);
LJ_EXPORT const char* lj_ingest_last_error(lj_ingest_plugin* plugin);

#ifdef __cplusplus
}
#endif

#endif
