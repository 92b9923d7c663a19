// What a plugin has called back with, copied out and waiting for the event loop.
#pragma once

#include <pthread.h>

#include <functional>
#include <mutex>
#include <string>

#include "logjet_ingest.h"

namespace logjet {

// Any thread may add. src/inputs/plugin/records.ts reads the bytes.
class PluginRecords {
 public:
  static void AddLog(void* self, const lj_log_record* record);
  static void AddGeneric(void* self, const lj_ingest_record_v1* record);

  // From now on adding waits while the queue is full, and `wake` is called when it stops being empty.
  void ApplyBackpressure(std::function<void()> wake);

  std::string Take();

 private:
  void Add(const std::string& entry);

  std::mutex mutex_;
  pthread_cond_t has_room_ = PTHREAD_COND_INITIALIZER;  // The C++ one would need a newer libstdc++.
  std::string queued_;
  std::function<void()> wake_;
};

}  // namespace logjet
