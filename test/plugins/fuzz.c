// Feeds a plugin mutations of sample lines, cut anywhere, and reads all that it calls back with.
// Usage: fuzz PLUGIN SEED ROUNDS SAMPLE...
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "logjet_ingest.h"

#define CALL(function) ((__typeof__(&function))dlsym(library, #function))

static size_t length_of(const char* text) { return text ? strlen(text) : 0; }

static void read_record(void* total, const lj_log_record* record) {
  size_t bytes = length_of(record->body) + length_of(record->service_name) + length_of(record->severity_text);
  for (size_t i = 0; i < record->attributes_len; i++) bytes += length_of(record->attributes[i].value);
  for (size_t i = 0; i < record->resource_attrs_len; i++) bytes += length_of(record->resource_attrs[i].value);
  *(size_t*)total += bytes > 0;
}

static size_t mutate(uint8_t* bytes, size_t length, size_t capacity) {
  static const char TELLING[] = "<>[]()\"\\=:. -+019\n\r";
  const size_t at = (size_t)rand() % (length + 1);
  const size_t repeats = rand() % 500 ? 1 : (size_t)rand() % (capacity - length);
  if (rand() % 8 == 0) return at;
  if (at < length && rand() % 3 == 0) return memmove(bytes + at, bytes + at + 1, length - at - 1), length - 1;
  memmove(bytes + at + repeats, bytes + at, length - at);
  memset(bytes + at, rand() % 4 ? TELLING[(size_t)rand() % sizeof TELLING] : rand(), repeats);
  return length + repeats;
}

int main(int count, char** args) {
  static uint8_t bytes[100000];
  void* library = dlopen(args[1], RTLD_NOW);
  if (!library) return puts(dlerror()), 1;
  srand((unsigned)atoi(args[2]));
  size_t records = 0;
  for (int round = atoi(args[3]); round > 0; round--) {
    const char* sample = args[4 + rand() % (count - 4)];
    size_t length = (size_t)(rand() % 4 ? sprintf((char*)bytes, "%s", sample)
                                        : sprintf((char*)bytes, "%zu %s", strlen(sample), sample));
    for (int changes = rand() % 5; changes > 0 && length < sizeof bytes - 1; changes--)
      length = mutate(bytes, length, sizeof bytes);
    lj_ingest_plugin* plugin = CALL(lj_ingest_create)();
    CALL(lj_ingest_set_callback)(plugin, read_record, &records);
    const size_t cut = (size_t)rand() % (length + 1);
    CALL(lj_ingest_feed)(plugin, bytes, cut);
    CALL(lj_ingest_feed)(plugin, bytes + cut, length - cut);
    CALL(lj_ingest_free)(plugin);
  }
  printf("%zu\n", records);
  return 0;
}
