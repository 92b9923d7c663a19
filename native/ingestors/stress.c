// Makes numbered log records as fast as they are taken, and ends. Also the smallest example of an active plugin.
#include <stdio.h>
#include <stdlib.h>

#include "logjet_ingest.h"

#define RECORDS 25000

struct lj_ingest_plugin {
  lj_record_callback callback;
  void* user;
};

int lj_ingest_fetch(lj_ingest_plugin* plugin) {
  for (int index = 1; index <= RECORDS; index++) {
    char number[12];
    char body[64];
    snprintf(number, sizeof number, "%d", index);
    snprintf(body, sizeof body, "stress record %d of %d", index, RECORDS);
    const lj_attribute field = {"stress.index", number, LJ_ATTRIBUTE_INTEGER};
    plugin->callback(plugin->user, &(lj_log_record){
                                       .severity_number = 9,
                                       .body = body,
                                       .attributes = &field,
                                       .attributes_len = 1,
                                       .service_name = "stress",
                                   });
  }
  return 0;
}

int lj_ingest_feed(lj_ingest_plugin* plugin, const uint8_t* bytes, size_t length) {
  (void)plugin, (void)bytes, (void)length;
  return -1;
}

lj_ingest_plugin* lj_ingest_create(void) { return calloc(1, sizeof(lj_ingest_plugin)); }

void lj_ingest_set_callback(lj_ingest_plugin* plugin, lj_record_callback callback, void* user) {
  *plugin = (lj_ingest_plugin){callback, user};
}

void lj_ingest_free(lj_ingest_plugin* plugin) { free(plugin); }

const lj_ingest_descriptor* lj_ingest_descriptor_v1(void) {
  static const lj_ingest_descriptor descriptor = {
      sizeof descriptor,          LJ_INGEST_ABI_MAJOR, LJ_INGEST_ABI_MINOR, "stress",
      "25,000 generated records", LJ_INGEST_ACTIVE,    {LJ_SIGNAL_LOGS},
  };
  return &descriptor;
}
