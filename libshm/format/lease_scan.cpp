#include "libshm/format/lease_scan.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "libshm/base/error.hpp"

namespace shmt {

LeaseTableHeader LeaseScan::add_table(uint64_t number, int fd) {
  LeaseTableHeader header{};
  std::array<uint64_t, 2048> words;
  for (size_t offset = 0; offset < lease_table_bytes(kMaxLeases); offset += sizeof words) {
    const ssize_t bytes =
        TEMP_FAILURE_RETRY(pread(fd, words.data(), sizeof words, static_cast<off_t>(offset)));
    if (bytes < 0) fail_errno("cannot read lease table {}", number);
    const size_t first = offset == 0 ? sizeof header / sizeof(uint64_t) : 0;
    const size_t count = static_cast<size_t>(bytes) / sizeof(uint64_t);
    if (offset == 0 && count >= first) std::memcpy(&header, words.data(), sizeof header);
    for (size_t i = first; i < count; ++i) {
      if (words[i] != 0) add(words[i], number);
    }
    if (count < words.size()) break;
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  return header;
}

void LeaseScan::sort() { std::ranges::sort(held_); }

std::span<const LeaseScan::Held> LeaseScan::holders(uint64_t value) const {
  const auto first = std::ranges::lower_bound(held_, value, {}, &Held::value);
  return {first, std::ranges::upper_bound(first, held_.end(), value, {}, &Held::value)};
}

bool LeaseScan::holds(uint64_t value, uint64_t table) const {
  return std::ranges::binary_search(held_, Held{value, table});
}

}  // namespace shmt
