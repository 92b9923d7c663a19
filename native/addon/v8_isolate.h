// The few calls of V8's own that N-API has nothing like. Every runtime that we ship exports them.
#pragma once

#pragma GCC visibility push(default)
namespace v8 {
class Isolate {
 public:
  static Isolate* GetCurrent();
  void LowMemoryNotification();
  void TerminateExecution();
  void CancelTerminateExecution();
};
}  // namespace v8
#pragma GCC visibility pop
