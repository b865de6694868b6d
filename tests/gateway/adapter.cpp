// Preloaded into a gateway, in place of an RDMA adapter. UCX registers each buffer with one for writing too,
// which fails on a read-only mapping. So this prints the access to every buffer that UCX is given to send.
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <string>

#include "tests/support/interposing.hpp"

extern "C" void* ucp_tag_send_nbx(void* endpoint, const void* buffer, size_t bytes, uint64_t tag,
                                  const void* options) {
  const auto address = reinterpret_cast<uintptr_t>(buffer);
  std::ifstream maps("/proc/self/maps");
  uintptr_t first = 0, end = 0;
  char dash = 0;
  for (std::string access, rest; std::getline(maps >> std::hex >> first >> dash >> end >> access, rest);) {
    if (first <= address && address < end)
      std::fprintf(stderr, "adapter: %zu bytes %s\n", bytes, access.c_str());
  }
  return original<decltype(ucp_tag_send_nbx)>("ucp_tag_send_nbx")(endpoint, buffer, bytes, tag, options);
}
