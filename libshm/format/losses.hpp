// The keys that lately expired or were evicted, so that a reader who misses one can be told why.
#pragma once

#include <array>
#include <atomic>

#include "libshm/format/segment.hpp"

namespace shmt {

enum class Loss : uint8_t { kNone = 0, kExpired = 1, kEvicted = 2 };

// Only the daemon writes it. A word is a key's hash with the loss in its two lowest bits, or 0.
class Losses {
 public:
  using Group = std::array<std::atomic<uint64_t>, 8>;  // the latest first
  static constexpr size_t kGroups = 1024;
  static constexpr size_t kBytes = kGroups * sizeof(Group);

  Losses() = default;
  Losses(int segment, Access access) : mapping_(segment, access, 0, kBytes) {}

  Loss of(uint64_t key_hash) const {
    for (const uint64_t word : group_of(key_hash)) {
      if (word >> 2 == key_hash >> 2) return Loss(word & 3);
    }
    return Loss::kNone;
  }

  void note(uint64_t key_hash, Loss loss) const {
    Group& group = group_of(key_hash);
    for (size_t i = group.size() - 1; i > 0; --i) group[i].store(group[i - 1], std::memory_order_release);
    group[0] = key_hash >> 2 << 2 | uint8_t(loss);
  }

  void forget(uint64_t key_hash) const {
    for (auto& word : group_of(key_hash)) {
      if (word >> 2 == key_hash >> 2) word = 0;
    }
  }

 private:
  Group& group_of(uint64_t key_hash) const {
    return reinterpret_cast<Group*>(mapping_.data())[key_hash % kGroups];
  }

  Mapping mapping_;
};

}  // namespace shmt
