// Single system calls that Node does not offer.
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "addon.h"

namespace logjet {
namespace {

Napi::Value TryLock(const Napi::CallbackInfo& info) {
  const bool locked = flock(IntOf(info[0]), LOCK_EX | LOCK_NB) == 0;
  if (!locked && errno != EWOULDBLOCK) throw SystemError(info.Env(), errno, "flock");
  return Napi::Boolean::New(info.Env(), locked);
}

Napi::Value UnacknowledgedBytes(const Napi::CallbackInfo& info) {
  int bytes = 0;
  return Napi::Number::New(info.Env(), ioctl(IntOf(info[0]), TIOCOUTQ, &bytes) == 0 ? bytes : 0);
}

Napi::Value SendDatagram(const Napi::CallbackInfo& info) {
  const std::string path = info[0].As<Napi::String>();
  const Bytes bytes = BytesOf(info[1]);
  sockaddr_un address = {AF_UNIX, {}};
  const size_t length = offsetof(sockaddr_un, sun_path) + path.copy(address.sun_path, sizeof address.sun_path);
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  const bool sent =
      sendto(fd, bytes.data, bytes.size, 0, reinterpret_cast<sockaddr*>(&address), static_cast<socklen_t>(length)) >= 0;
  close(fd);
  return Napi::Boolean::New(info.Env(), sent);
}

Napi::Value UptimeMs(const Napi::CallbackInfo& info) {
  timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  return Napi::Number::New(info.Env(), static_cast<double>(int64_t{now.tv_sec} * 1000 + now.tv_nsec / 1000000));
}

}  // namespace

void ExportSystemCalls(Napi::Env env, Napi::Object exports) {
  exports["sendDatagram"] = Napi::Function::New<SendDatagram>(env);
  exports["tryLock"] = Napi::Function::New<TryLock>(env);
  exports["unacknowledgedBytes"] = Napi::Function::New<UnacknowledgedBytes>(env);
  exports["uptimeMs"] = Napi::Function::New<UptimeMs>(env);
}

}  // namespace logjet
