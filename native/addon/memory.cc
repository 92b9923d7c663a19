// Gives memory back to the system, which neither V8 nor malloc does soon enough for a small device.
#include <malloc.h>

#include "addon.h"

// Node exports these two, and N-API has nothing like them. They are weak, so that the addon loads without them.
namespace v8 {
class Isolate {
 public:
  __attribute__((weak, visibility("default"))) static Isolate* GetCurrent();
  __attribute__((weak, visibility("default"))) void LowMemoryNotification();
};
}  // namespace v8

namespace logjet {

static void ShedMemory(const Napi::CallbackInfo&) {
  if (&v8::Isolate::GetCurrent) v8::Isolate::GetCurrent()->LowMemoryNotification();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void ExportMemory(Napi::Env env, Napi::Object exports) {
#ifdef M_ARENA_MAX
  // Each further arena would keep its own freed memory from the system.
  mallopt(M_ARENA_MAX, 1);
#endif
  exports["shedMemory"] = Napi::Function::New<ShedMemory>(env);
}

}  // namespace logjet
