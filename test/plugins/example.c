// A plugin written from the ABI's description, with none of our header. Each -D makes it a different one.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  const char *key, *value;
  int32_t type;
} attribute;
typedef struct {
  uint64_t time;
  int32_t severity;
  const char *severity_text, *body;
  const attribute* fields;
  size_t field_count;
  const char *event, *service, *scope;
  const attribute* resource;
  size_t resource_count;
  const attribute* scope_fields;
  size_t scope_count;
} log_record;
typedef struct {
  uint32_t size, type;
  uint64_t time;
  const uint8_t* payload;
  size_t length;
  uint32_t flags;
  uint64_t reserved[4];
} generic_record;
typedef struct {
  void (*log)(void*, const log_record*);
  void* user;
  void (*generic)(void*, const generic_record*);
  void* generic_user;
} context;

#ifdef NAME
typedef struct {
  uint32_t size, major, minor;
  const char *name, *display_name;
  uint32_t mode;
  uint64_t reserved[8];
} descriptor;
const descriptor* lj_ingest_descriptor_v1(void) {
  static const descriptor own = {sizeof own, MAJOR, 0, NAME, "An example", 0, {0}};
  return &own;
}
#endif

#ifndef INCOMPLETE
void* lj_ingest_create(void) { return calloc(1, sizeof(context)); }
#endif
void lj_ingest_free(context* self) { free(self); }
void lj_ingest_set_callback(context* self, void* callback, void* user) { self->log = callback, self->user = user; }
void lj_ingest_set_generic_callback(context* self, void* callback, void* user) {
  self->generic = callback, self->generic_user = user;
}
const char* lj_ingest_last_error(context* self) { return "the sensor is on fire"; }

// "!" fails, "G" and a type byte are followed by ready-made OTLP, and anything else gives two records.
int lj_ingest_feed(context* self, const uint8_t* bytes, size_t length) {
  if (bytes[0] == '!') return 1;
  if (bytes[0] == 'G')
    return self->generic(self->generic_user,
                         &(generic_record){sizeof(generic_record), bytes[1], 9, bytes + 2, length - 2}),
           0;
  const attribute fields[] = {{"text", "a", 0},
                              {"integer", "-9223372036854775808", 1},
                              {"list", "a,b", 2},
                              {"odd", "1.5", 1},
                              {"null", NULL, 0}};
  self->log(self->user, &(log_record){UINT64_MAX, 17, "Error",
                                      "21\xb0"
                                      "C",
                                      fields, 5, "door", "till", "reader", fields, 1, fields + 2, 1});
  self->log(self->user, &(log_record){.body = getenv("GREETING")});
  return 0;
}

#ifdef ACTIVE
// Makes COUNT records, saying on standard output how far it is, and then fails or blocks for ever.
int lj_ingest_fetch(context* self) {
  for (int index = 0; index < atoi(getenv("COUNT")); index++) {
    char body[32];
    snprintf(body, sizeof body, "line %d", index);
    self->log(self->user, &(log_record){.body = body});
    if (index % 1000 == 0) dprintf(1, "%d\n", index);
  }
  return getenv("FAIL") ? 1 : getchar();
}
#endif
