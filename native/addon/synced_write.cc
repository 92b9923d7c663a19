// A write and its sync as one job off the event loop. The threads are our own because the runtime's pool wakes each of
// its four in turn, cold, which costs a tenth of all the work; and because a name lookup can hold those up.
#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "addon.h"

namespace logjet {
namespace {

struct Job {
  int fd;
  Bytes bytes;
  off_t position;
  bool sync;
  Napi::ObjectReference keep_alive;
  Napi::Promise::Deferred outcome;
};

struct Failure {
  int number;
  const char* call;
};

std::optional<Failure> Perform(const Job& job) {
  for (size_t done = 0; done < job.bytes.size;) {
    const ssize_t written =
        pwrite(job.fd, job.bytes.data + done, job.bytes.size - done, job.position + static_cast<off_t>(done));
    if (written < 0 && errno != EINTR) return Failure{errno, "write"};
    if (written > 0) done += static_cast<size_t>(written);
  }
  // Never retried: after a failed sync the kernel may drop the pages, and call the next one a success.
  if (job.sync && fdatasync(job.fd) != 0) return Failure{errno, "fdatasync"};
  // A file that was deleted under us takes writes without complaint, and keeps none of them.
  struct statx status;
  if (statx(job.fd, "", AT_EMPTY_PATH, STATX_NLINK, &status) == 0 && status.stx_nlink == 0)
    return Failure{ENOENT, "write"};
  return std::nullopt;
}

// One thread, which lasts as long as the process. There are as many as there have ever been writes at once.
class Writer {
 public:
  static void Start(Napi::Env env, Job job) {
    if (idle_.empty()) idle_.push_back(new Writer(env));
    Writer& writer = *idle_.back();
    idle_.pop_back();
    writer.job_.emplace(std::move(job));
    writer.done_.Ref(env);
    {
      const std::lock_guard lock(writer.mutex_);
      writer.has_work_ = true;
    }
    pthread_cond_signal(&writer.woken_);
  }

 private:
  static void Finish(Napi::Env env, Napi::Function, Writer* writer, void*) {
    if (!env) return;
    const Job& job = *writer->job_;
    if (const auto failure = writer->failure_)
      job.outcome.Reject(SystemError(env, failure->number, failure->call).Value());
    else
      job.outcome.Resolve(env.Undefined());
    writer->job_.reset();
    writer->done_.Unref(env);
    idle_.push_back(writer);
  }

  using Done = Napi::TypedThreadSafeFunction<Writer, void, Finish>;

  explicit Writer(Napi::Env env) : done_(Done::New(env, "write", 0, 1, this)) {
    std::thread(&Writer::Run, this).detach();
  }

  void Run() {
    for (;; done_.NonBlockingCall()) {
      const std::lock_guard lock(mutex_);
      while (!has_work_) pthread_cond_wait(&woken_, mutex_.native_handle());
      has_work_ = false;
      failure_ = Perform(*job_);
      TrimNowAndThen();
    }
  }

  // The one that was used last is on top. Only the event loop's thread touches this.
  static inline std::vector<Writer*> idle_;

  const Done done_;
  std::mutex mutex_;
  pthread_cond_t woken_ = PTHREAD_COND_INITIALIZER;  // The standard one needs a newer libstdc++ than we may ask for.
  bool has_work_ = false;
  std::optional<Job> job_;
  std::optional<Failure> failure_;
};

Napi::Value Write(const Napi::CallbackInfo& info) {
  const Napi::Promise::Deferred outcome(info.Env());
  Writer::Start(info.Env(), {IntOf(info[0]), BytesOf(info[1]), OffsetOf(info[2]), info[3].As<Napi::Boolean>(),
                             Napi::Persistent(info[1].As<Napi::Object>()), outcome});
  return outcome.Promise();
}

}  // namespace

void ExportSyncedWrite(Napi::Env env, Napi::Object exports) { exports["write"] = Napi::Function::New<Write>(env); }

}  // namespace logjet
