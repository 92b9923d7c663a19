#include "plugin_records.h"

#include <cstring>
#include <utility>

namespace logjet {
namespace {

constexpr size_t kMaxQueuedBytes = 128 * 1024;

// No record can be larger, so one byte more is enough to have it refused.
constexpr size_t kMaxFieldBytes = 16 * 1024 * 1024 + 1;

void PutNumber(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

void PutBytes(std::string& out, const char* bytes, size_t length) {
  PutNumber(out, length);
  out.append(bytes, length);
}

void PutText(std::string& out, const char* text) {
  PutBytes(out, text ? text : "", text ? strnlen(text, kMaxFieldBytes) : 0);
}

void PutAttributes(std::string& out, const lj_attribute* attributes, size_t count) {
  PutNumber(out, attributes ? count : 0);
  for (size_t i = 0; attributes && i < count; i++) {
    PutText(out, attributes[i].key);
    PutNumber(out, static_cast<uint32_t>(attributes[i].value_type));
    PutText(out, attributes[i].value);
  }
}

}  // namespace

void PluginRecords::AddLog(void* self, const lj_log_record* record) {
  if (!record) return;
  std::string origin;
  PutText(origin, record->service_name);
  PutText(origin, record->scope_name);
  PutAttributes(origin, record->resource_attrs, record->resource_attrs_len);
  PutAttributes(origin, record->scope_attrs, record->scope_attrs_len);

  std::string entry(1, 'L');
  PutBytes(entry, origin.data(), origin.size());
  PutNumber(entry, record->timestamp_unix_ns);
  PutNumber(entry, static_cast<uint32_t>(record->severity_number));
  PutText(entry, record->severity_text);
  PutText(entry, record->body);
  PutText(entry, record->event_name);
  PutAttributes(entry, record->attributes, record->attributes_len);
  static_cast<PluginRecords*>(self)->Add(entry);
}

void PluginRecords::AddGeneric(void* self, const lj_ingest_record_v1* record) {
  if (!record || !record->payload) return;
  std::string entry(1, 'G');
  PutNumber(entry, record->record_type);
  PutNumber(entry, record->timestamp_unix_ns);
  PutBytes(entry, reinterpret_cast<const char*>(record->payload), std::min(record->payload_len, kMaxFieldBytes));
  static_cast<PluginRecords*>(self)->Add(entry);
}

void PluginRecords::ApplyBackpressure(std::function<void()> wake) {
  const std::lock_guard lock(mutex_);
  wake_ = std::move(wake);
}

std::string PluginRecords::Take() {
  const std::lock_guard lock(mutex_);
  pthread_cond_broadcast(&has_room_);
  return std::exchange(queued_, {});
}

void PluginRecords::Add(const std::string& entry) {
  const std::lock_guard lock(mutex_);
  while (wake_ && queued_.size() >= kMaxQueuedBytes) pthread_cond_wait(&has_room_, mutex_.native_handle());
  if (queued_.empty() && wake_) wake_();
  queued_ += entry;
}

}  // namespace logjet
