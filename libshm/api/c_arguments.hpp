// Checks what the C API is given, and turns it into requests.
#pragma once

#include <shmtensor/shmtensor.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "libshm/client/client.hpp"

namespace shmt {

template <typename T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(SHMT_INVALID_ARGUMENT, "{} is NULL", name);
  return pointer;
}

// The caller's struct may be an older, shorter one. Of a newer one, the fields unknown here must be unused.
template <typename T>
T grown(const T* given) {
  T whole{};
  if (given == nullptr) return whole;
  if (given->struct_size < sizeof given->struct_size) fail(SHMT_INVALID_ARGUMENT, "struct_size is not set");
  std::memcpy(&whole, given, std::min(given->struct_size, sizeof whole));
  bool uses_unknown = false;
  if constexpr (requires { whole.reserved; }) uses_unknown = whole.reserved != 0;
  for (size_t at = sizeof whole; at < given->struct_size; ++at)
    uses_unknown |= reinterpret_cast<const char*>(given)[at] != 0;
  if (uses_unknown) fail(SHMT_UNSUPPORTED, "an option needs a newer libshmtensor than {}", SHMT_VERSION);
  return whole;
}

// For the registry, where 0 means none.
uint64_t checked_ttl_ns(double ttl);
Contents checked_contents(std::span<const shmt_tensor> tensors, const shmt_put_options& options);
ReserveRequest reserve_request(Client& client, const char* key, std::span<const shmt_tensor> tensors,
                               const shmt_put_options& options, const Wait& wait);
// That the tensors of a put have data, and as much as their shapes say.
void check_sources(const Contents& contents, std::span<const shmt_tensor> tensors);

ComputeRequest compute_request(Client& client, const char* kind, const char* recipe, const shmt_media& media);

}  // namespace shmt
