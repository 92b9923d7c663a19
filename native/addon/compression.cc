// Each function fills its second argument from its first, and returns the length written, or -1.
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <climits>

#include "addon.h"

namespace logjet {
namespace {

int Lz4Size(Bytes bytes) { return static_cast<int>(std::min<size_t>(bytes.size, INT_MAX)); }
char* Lz4Data(Bytes bytes) { return reinterpret_cast<char*>(bytes.data); }
double ZstdLength(size_t result) { return ZSTD_isError(result) ? -1 : static_cast<double>(result); }

double Lz4Compress(Bytes from, Bytes to) {
  const int length = LZ4_compress_default(Lz4Data(from), Lz4Data(to), Lz4Size(from), Lz4Size(to));
  return length > 0 ? length : -1;
}

double Lz4Decompress(Bytes from, Bytes to) {
  return std::max(-1, LZ4_decompress_safe(Lz4Data(from), Lz4Data(to), Lz4Size(from), Lz4Size(to)));
}

// The contexts are made on first use and kept: only the event loop's thread calls these.
double ZstdCompress(Bytes from, Bytes to) {
  static ZSTD_CCtx* const context = ZSTD_createCCtx();
  return context ? ZstdLength(ZSTD_compressCCtx(context, to.data, to.size, from.data, from.size, 3)) : -1;
}

double ZstdDecompress(Bytes from, Bytes to) {
  static ZSTD_DCtx* const context = ZSTD_createDCtx();
  return context ? ZstdLength(ZSTD_decompressDCtx(context, to.data, to.size, from.data, from.size)) : -1;
}

template <double (*Transform)(Bytes, Bytes)>
Napi::Value Call(const Napi::CallbackInfo& info) {
  return Napi::Number::New(info.Env(), Transform(BytesOf(info[0]), BytesOf(info[1])));
}

}  // namespace

void ExportCompression(Napi::Env env, Napi::Object exports) {
  exports["lz4Compress"] = Napi::Function::New<Call<Lz4Compress>>(env);
  exports["lz4Decompress"] = Napi::Function::New<Call<Lz4Decompress>>(env);
  exports["zstdCompress"] = Napi::Function::New<Call<ZstdCompress>>(env);
  exports["zstdDecompress"] = Napi::Function::New<Call<ZstdDecompress>>(env);
}

}  // namespace logjet
