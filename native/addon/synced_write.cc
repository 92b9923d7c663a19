// A write and its sync as one job on the thread pool: one round trip from the event loop, not two.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "addon.h"

namespace logjet {
namespace {

class WriteJob : public Napi::AsyncWorker {
 public:
  explicit WriteJob(const Napi::CallbackInfo& info)
      : AsyncWorker(info.Env()),
        fd_(IntOf(info[0])),
        bytes_(BytesOf(info[1])),
        position_(OffsetOf(info[2])),
        sync_(info[3].As<Napi::Boolean>()),
        keep_alive_(Napi::Persistent(info[1].As<Napi::Object>())),
        outcome_(info.Env()) {}

  Napi::Promise Promise() const { return outcome_.Promise(); }

 private:
  void Execute() override {
    for (size_t done = 0; done < bytes_.size;) {
      const ssize_t written = pwrite(fd_, bytes_.data + done, bytes_.size - done, position_ + static_cast<off_t>(done));
      if (written < 0 && errno != EINTR) return Fail(errno, "write");
      if (written > 0) done += static_cast<size_t>(written);
    }
    // Never retried: after a failed sync the kernel may drop the pages, and call the next one a success.
    if (sync_ && fdatasync(fd_) != 0) return Fail(errno, "fdatasync");
    // A file that was deleted under us takes writes without complaint, and keeps none of them.
    struct statx status;
    if (statx(fd_, "", AT_EMPTY_PATH, STATX_NLINK, &status) == 0 && status.stx_nlink == 0) Fail(ENOENT, "write");
  }

  void OnOK() override {
    if (failed_call_) return outcome_.Reject(SystemError(Env(), error_, failed_call_).Value());
    outcome_.Resolve(Env().Undefined());
  }

  void Fail(int error, const char* call) {
    error_ = error;
    failed_call_ = call;
  }

  const int fd_;
  const Bytes bytes_;
  const off_t position_;
  const bool sync_;
  const Napi::ObjectReference keep_alive_;
  const Napi::Promise::Deferred outcome_;
  int error_ = 0;
  const char* failed_call_ = nullptr;
};

Napi::Value Write(const Napi::CallbackInfo& info) {
  auto* job = new WriteJob(info);  // Deletes itself when it has reported.
  job->Queue();
  return job->Promise();
}

}  // namespace

void ExportSyncedWrite(Napi::Env env, Napi::Object exports) { exports["write"] = Napi::Function::New<Write>(env); }

}  // namespace logjet
