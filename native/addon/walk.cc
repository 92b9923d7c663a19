// Validates a protobuf message in one pass over its tags, by the table that src/otlp/walk.ts makes of OTLP's schema.
#include <cstring>

#include "addon.h"

namespace logjet {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5, kUnknownField = 7 };
enum Role : uint8_t { kNoRole, kItem, kTime, kObservedTime, kSeverity };

struct Field {
  uint8_t wire_type;
  uint8_t is_repeated;
  uint8_t role;
  uint8_t message;  // 0 for a scalar.
};

constexpr size_t kFieldsInMessage = 32;
constexpr int kMaxDepth = 100;
constexpr uint64_t kHighestSeverity = 24;

struct Fault {
  const char* what;
  size_t message;
  uint64_t field;
};

class Walk {
 public:
  Walk(const Field* table, const uint8_t* start) : table_(table), at_(start) {}

  void Message(size_t message, const uint8_t* end, int depth) {
    if (depth > kMaxDepth) throw Fault{"is nested more than 100 deep", message, 0};
    while (at_ < end) {
      const Place place = {end, message};
      const uint64_t tag = Varint(place);
      const uint64_t number = tag >> 3;
      const auto wire_type = static_cast<uint8_t>(tag & 7);
      if (number == 0 || tag > UINT32_MAX) throw Fault{"has a field with an impossible number", message, 0};
      const Field& field = table_[message * kFieldsInMessage + (number < kFieldsInMessage ? number : 0)];

      if (field.wire_type == kUnknownField) {
        Skip(wire_type, place);
      } else if (field.wire_type != wire_type) {
        if (!field.is_repeated || wire_type != kDelimited) throw Fault{"has the wrong type", message, number};
        for (const Place packed = {EndOf(Varint(place), place), message}; at_ < packed.end;)
          Skip(field.wire_type, packed);
      } else if (field.message != 0) {
        items += field.role == kItem;
        Message(field.message, EndOf(Varint(place), place), depth + 1);
      } else if (field.role == kSeverity) {
        const uint64_t stated = Varint(place);
        if (stated > severity && stated <= kHighestSeverity) severity = stated;
      } else {
        Skip(wire_type, place);
        if (field.role == kTime && time == 0) std::memcpy(&time, at_ - 8, 8);
        if (field.role == kObservedTime && observed_time == 0) std::memcpy(&observed_time, at_ - 8, 8);
      }
    }
  }

  uint32_t items = 0;
  uint64_t severity = 0, time = 0, observed_time = 0;

 private:
  struct Place {
    const uint8_t* end;
    size_t message;
  };

  uint64_t Varint(Place place) {
    if (at_ < place.end && *at_ < 0x80) return *at_++;
    uint64_t value = 0;
    for (int shift = 0; shift < 70; shift += 7) {
      if (at_ == place.end) throw Fault{"ends in the middle of a field", place.message, 0};
      // What overflows must not pass for a small length.
      value |= shift == 63 && *at_ > 1 ? UINT64_MAX : uint64_t{*at_ & 0x7fu} << shift;
      if (*at_++ < 0x80) return value;
    }
    throw Fault{"has a varint longer than ten bytes", place.message, 0};
  }

  const uint8_t* EndOf(uint64_t length, Place place) const {
    if (length > static_cast<size_t>(place.end - at_))
      throw Fault{"has a field longer than the data that holds it", place.message, 0};
    return at_ + length;
  }

  void Skip(uint8_t wire_type, Place place) {
    if (wire_type == kDelimited)
      at_ = EndOf(Varint(place), place);
    else if (wire_type == kVarint)
      Varint(place);
    else if (wire_type == kFixed64 || wire_type == kFixed32)
      at_ = EndOf(wire_type == kFixed64 ? 8 : 4, place);
    else
      throw Fault{"has a wire type that is not used in OTLP", place.message, 0};
  }

  const Field* const table_;
  const uint8_t* at_;
};

Napi::Value WalkMessage(const Napi::CallbackInfo& info) {
  const Bytes bytes = BytesOf(info[2]);
  Walk walk(reinterpret_cast<const Field*>(BytesOf(info[0]).data), bytes.data);
  try {
    walk.Message(static_cast<size_t>(IntOf(info[1])), bytes.data + bytes.size, 1);
    Report(info[3],
           {walk.time ? walk.time : walk.observed_time, walk.items, static_cast<uint32_t>(walk.severity), 0, 0, 0});
    return info.Env().Undefined();
  } catch (const Fault& fault) {
    auto result = Napi::Object::New(info.Env());
    result["what"] = fault.what;
    result["message"] = fault.message;
    result["field"] = fault.field;
    return result;
  }
}

}  // namespace

void ExportWalk(Napi::Env env, Napi::Object exports) { exports["walk"] = Napi::Function::New<WalkMessage>(env); }

}  // namespace logjet
