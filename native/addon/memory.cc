// Gives memory back to the system, which neither V8 nor malloc does soon enough for a small device.
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>

#include "addon.h"
#include "v8_isolate.h"

// Node has had this since 18.18, but the headers declare it only for Node-API 10.
extern "C" [[gnu::visibility("default")]] napi_status node_api_create_external_string_latin1(
    napi_env env, char* text, size_t length, napi_finalize finalize, void* hint, napi_value* result, bool* copied);

namespace logjet {

static Napi::Value MapText(const Napi::CallbackInfo& info) {
  const int64_t position = OffsetOf(info[1]);
  const auto length = static_cast<size_t>(IntOf(info[2]));
  const auto lead = static_cast<size_t>(position % sysconf(_SC_PAGESIZE));
  void* const pages =
      mmap(nullptr, lead + length, PROT_READ, MAP_PRIVATE, IntOf(info[0]), position - static_cast<off_t>(lead));
  if (pages == MAP_FAILED) throw SystemError(info.Env(), errno, "mmap");
  napi_value text;
  bool isCopied;
  const napi_status status = node_api_create_external_string_latin1(info.Env(), static_cast<char*>(pages) + lead,
                                                                    length, nullptr, nullptr, &text, &isCopied);
  if (status != napi_ok) throw Napi::Error::New(info.Env());
  return {info.Env(), text};
}

static void TrimMemory(const Napi::CallbackInfo&) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

static void ShedMemory(const Napi::CallbackInfo& info) {
  v8::Isolate::GetCurrent()->LowMemoryNotification();
  TrimMemory(info);
}

void TrimNowAndThen() {
#ifdef __GLIBC__
  static std::atomic<time_t> last;
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  if (last.exchange(now.tv_sec) != now.tv_sec) malloc_trim(0);
#endif
}

void ExportMemory(Napi::Env env, Napi::Object exports) {
#ifdef M_ARENA_MAX
  // Each further arena would keep its own freed memory from the system.
  mallopt(M_ARENA_MAX, 1);
#endif
  exports["mapText"] = Napi::Function::New<MapText>(env);
  exports["trimMemory"] = Napi::Function::New<TrimMemory>(env);
  exports["shedMemory"] = Napi::Function::New<ShedMemory>(env);
}

}  // namespace logjet
