#include "libshm/placement/bulk_copy.hpp"

#include <algorithm>
#include <cstring>

#include "libshm/base/units.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#include <emmintrin.h>
#endif

namespace shmt {

#ifdef __x86_64__
namespace {

// No core keeps a copy of this size in its cache. glibc's own threshold follows the cache of the whole
// socket, and can be hundreds of MiB.
constexpr size_t kBeyondCache = 32 * kMiB;
constexpr size_t kCacheLine = 64;

// On AMD, glibc avoids `rep movsb` for copies that outgrow the L2 cache. On Zen 5 it is the faster way.
const bool kStringMoveIsFaster = [] {
  unsigned signature = 0, unused = 0;
  __get_cpuid(1, &signature, &unused, &unused, &unused);
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") && family >= 0x1a;
}();

}  // namespace

void copy_past_cache(void* target, const void* origin, size_t bytes) {
  auto* to = static_cast<char*>(target);
  const auto* from = static_cast<const char*>(origin);
  size_t done = std::min(-reinterpret_cast<uintptr_t>(to) % kCacheLine, bytes);
  std::memcpy(to, from, done);
  for (; bytes - done >= kCacheLine; done += kCacheLine) {
    const auto* source = reinterpret_cast<const __m128i_u*>(from + done);
    auto* line = reinterpret_cast<__m128i*>(to + done);
    for (size_t i = 0; i < kCacheLine / sizeof *line; ++i)
      _mm_stream_si128(line + i, _mm_loadu_si128(source + i));
  }
  _mm_sfence();  // such stores are not ordered before the one that publishes them
  std::memcpy(to + done, from + done, bytes - done);
}
#else
void copy_past_cache(void* target, const void* origin, size_t bytes) { std::memcpy(target, origin, bytes); }
#endif

void bulk_copy(void* to, const void* from, size_t bytes) {
#ifdef __x86_64__
  if (bytes >= kMiB && kStringMoveIsFaster) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
    return;
  }
  if (bytes >= kBeyondCache) return copy_past_cache(to, from, bytes);
#endif
  std::memcpy(to, from, bytes);
}

}  // namespace shmt
