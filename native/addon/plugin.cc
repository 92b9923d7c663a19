// Loads ingest plugins and calls them. Which file to load, and whether it is safe to, is decided in TypeScript.
#include <dlfcn.h>

#include <memory>
#include <thread>

#include "addon.h"
#include "old_glibc.h"
#include "plugin_records.h"

namespace logjet {
namespace {

// Never closed: a plugin may have left threads or exit handlers behind.
void* OpenLibrary(const Napi::Value& path) {
  void* library = dlopen(path.As<Napi::String>().Utf8Value().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw Napi::Error::New(path.Env(), dlerror());
  return library;
}

#define FIND(library, function) reinterpret_cast<decltype(&function)>(dlsym(library, #function))

Napi::Value DescribePlugin(const Napi::CallbackInfo& info) {
  void* library = OpenLibrary(info[0]);
  auto facts = Napi::Object::New(info.Env());
  facts["isActive"] = FIND(library, lj_ingest_fetch) != nullptr;
  for (const char* name : {"lj_ingest_free", "lj_ingest_feed", "lj_ingest_set_callback", "lj_ingest_create"}) {
    if (!dlsym(library, name)) facts["missing"] = name;
  }
  const auto describe = FIND(library, lj_ingest_descriptor_v1);
  const lj_ingest_descriptor* descriptor = describe ? describe() : nullptr;
  if (!descriptor) return facts;
  facts["major"] = descriptor->abi_major;
  facts["minor"] = descriptor->abi_minor;
  // Under another layout the pointers could be anything.
  if (descriptor->abi_major != LJ_INGEST_ABI_MAJOR || descriptor->struct_size < sizeof *descriptor) return facts;
  facts["name"] = descriptor->name ? descriptor->name : "";
  facts["displayName"] = descriptor->display_name ? descriptor->display_name : "";
  return facts;
}

// One of a plugin's contexts. A thread that is fetching shares it, and so may outlive the JavaScript object.
struct Context {
  void* library;
  lj_ingest_plugin* plugin;
  PluginRecords records;

  // Empty for success.
  std::string Explain(int status) const {
    if (status == 0) return "";
    const auto last_error = FIND(library, lj_ingest_last_error);
    const char* message = last_error ? last_error(plugin) : nullptr;
    return message && *message ? message : "it returned " + std::to_string(status);
  }

  void Free() {
    if (plugin) FIND(library, lj_ingest_free)(plugin);
    plugin = nullptr;
  }
};

class PluginContext : public Napi::ObjectWrap<PluginContext> {
 public:
  explicit PluginContext(const Napi::CallbackInfo& info) : ObjectWrap(info), context_(std::make_shared<Context>()) {
    void* library = context_->library = OpenLibrary(info[0]);
    context_->plugin = FIND(library, lj_ingest_create)();
    if (!context_->plugin) throw Napi::Error::New(info.Env(), "lj_ingest_create failed");
    FIND(library, lj_ingest_set_callback)(context_->plugin, PluginRecords::AddLog, &context_->records);
    const auto set_generic = FIND(library, lj_ingest_set_generic_callback);
    if (set_generic) set_generic(context_->plugin, PluginRecords::AddGeneric, &context_->records);
  }

  Napi::Value Feed(const Napi::CallbackInfo& info) {
    const Bytes bytes = BytesOf(info[0]);
    RequireIdle(info.Env());
    const int status = FIND(context_->library, lj_ingest_feed)(context_->plugin, bytes.data, bytes.size);
    return Napi::String::New(info.Env(), context_->Explain(status));
  }

  void Fetch(const Napi::CallbackInfo& info) {
    RequireIdle(info.Env());
    is_fetching_ = true;
    const auto notify = Napi::ThreadSafeFunction::New(info.Env(), info[0].As<Napi::Function>(), "plugin", 0, 1);
    context_->records.ApplyBackpressure([notify] { notify.NonBlockingCall(); });
    std::thread([context = context_, notify] {
      const std::string failure = context->Explain(FIND(context->library, lj_ingest_fetch)(context->plugin));
      context->Free();
      context->records.ApplyBackpressure(nullptr);
      notify.NonBlockingCall(
          [failure](Napi::Env env, Napi::Function callback) { callback({Napi::String::New(env, failure)}); });
      notify.Release();
    }).detach();
  }

  Napi::Value Take(const Napi::CallbackInfo& info) {
    const std::string records = context_->records.Take();
    return Napi::Buffer<char>::Copy(info.Env(), records.data(), records.size());
  }

  void Free(const Napi::CallbackInfo& info) {
    RequireIdle(info.Env());
    context_->Free();
  }

 private:
  void RequireIdle(Napi::Env env) const {
    if (is_fetching_ || !context_->plugin) throw Napi::Error::New(env, "the plugin's context is in use or freed");
  }

  const std::shared_ptr<Context> context_;
  bool is_fetching_ = false;
};

}  // namespace

void ExportPlugins(Napi::Env env, Napi::Object exports) {
  exports["describePlugin"] = Napi::Function::New<DescribePlugin>(env);
  exports["PluginContext"] = PluginContext::DefineClass(env, "PluginContext",
                                                        {PluginContext::InstanceMethod<&PluginContext::Feed>("feed"),
                                                         PluginContext::InstanceMethod<&PluginContext::Fetch>("fetch"),
                                                         PluginContext::InstanceMethod<&PluginContext::Take>("take"),
                                                         PluginContext::InstanceMethod<&PluginContext::Free>("free")});
}

}  // namespace logjet
