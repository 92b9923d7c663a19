// Stops a JavaScript call that computes for too long. vm's own timeout starts a thread for each call; this has one.
#include <pthread.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "addon.h"
#include "old_glibc.h"
#include "v8_isolate.h"

namespace logjet {
namespace {

class Watchdog {
 public:
  // Watches the calling thread, for as long as the process lives.
  Watchdog() : isolate_(v8::Isolate::GetCurrent()) {
    pthread_getcpuclockid(pthread_self(), &clock_);
    std::thread([this] { Watch(); }).detach();
  }

  void Arm(int32_t limit_ms) {
    const std::lock_guard lock(mutex_);
    calls_++;
    limit_ms_ = limit_ms;
    if (is_asleep_) pthread_cond_signal(&armed_);
  }

  // Returns whether the call was stopped.
  bool Disarm() {
    const std::lock_guard lock(mutex_);
    const bool has_fired = limit_ms_ == 0;
    limit_ms_ = 0;
    if (has_fired) isolate_->CancelTerminateExecution();
    return has_fired;
  }

 private:
  // Processor time, so that a busy machine does not make an honest call look endless.
  int64_t SpentMs() const {
    timespec spent;
    clock_gettime(clock_, &spent);
    return int64_t{spent.tv_sec} * 1000 + spent.tv_nsec / 1000000;
  }

  void Watch() {
    uint64_t seen = 0;
    for (int64_t since = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      const std::lock_guard lock(mutex_);
      is_asleep_ = true;
      while (calls_ == seen && limit_ms_ == 0) pthread_cond_wait(&armed_, mutex_.native_handle());
      is_asleep_ = false;
      if (calls_ != seen) {
        seen = calls_;
        since = SpentMs();
      } else if (SpentMs() - since >= limit_ms_) {
        limit_ms_ = 0;
        isolate_->TerminateExecution();
      }
    }
  }

  v8::Isolate* const isolate_;
  clockid_t clock_;
  std::mutex mutex_;
  pthread_cond_t armed_ = PTHREAD_COND_INITIALIZER;
  uint64_t calls_ = 0;
  int32_t limit_ms_ = 0;  // 0 while no call is being watched.
  bool is_asleep_ = false;
};

Napi::Value CallWithin(const Napi::CallbackInfo& info) {
  static Watchdog* const watchdog = new Watchdog();
  const Napi::Env env = info.Env();
  const napi_value argument = info[2];
  napi_value result = nullptr;
  watchdog->Arm(IntOf(info[0]));
  const napi_status status = napi_call_function(env, info[1], info[1], 1, &argument, &result);
  const bool was_stopped = watchdog->Disarm();
  if (status == napi_ok) return {env, result};
  if (was_stopped) napi_get_and_clear_last_exception(env, &result);
  return env.Undefined();
}

}  // namespace

void ExportWatchdog(Napi::Env env, Napi::Object exports) {
  exports["callWithin"] = Napi::Function::New<CallWithin>(env);
}

}  // namespace logjet
