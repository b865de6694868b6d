#include "libshm/format/lease_scan.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include <set>
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/segment.hpp"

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

InstanceLeases read_leases(const SegmentNames& names) {
  InstanceLeases leases;
  // A parent may fork and let go while the tables are read, so the list is read until it has nothing new.
  std::set<uint64_t> seen;
  for (int round = 0;; ++round) {
    std::set<uint64_t> fresh;
    for (const std::string& name : list_segments(names.lease_tables())) {
      const uint64_t number = number_after(name, names.lease_tables()).value_or(0);
      if (seen.insert(number).second) fresh.insert(number);
    }
    if (fresh.empty() || round == 8) {
      leases.is_complete &= fresh.empty();
      break;
    }
    for (const uint64_t number : fresh) {
      try {
        const UniqueFd table = open_segment(names.lease_table(number), Access::kRead);
        if (is_locked(table.get())) leases.owners[number] = leases.scan.add_table(number, table.get());
      } catch (const Error& error) {
        leases.is_complete &= error.status() == SHMT_NOT_FOUND;
      }
    }
  }
  leases.scan.sort();
  return leases;
}

}  // namespace shmt
