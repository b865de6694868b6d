// Finds room for a new object, and evicts others for it if need be.
#pragma once

#include <unordered_map>

#include "daemon/store/lifetime.hpp"
#include "libshm/base/error.hpp"

namespace shmt {

// Full, for a request that could succeed later.
class NoRoom : public Error {
 public:
  NoRoom(const std::string& message, const Allocation& wanted)
      : Error(SHMT_FULL, message), allocation(wanted) {}

  Allocation allocation;
};

class Space {
 public:
  Space(const Instance& instance, const Registry& registry, Placements& placements, Ledger& ledger,
        Lifetime& lifetime, const Clock& clock)
      : instance_(instance),
        registry_(registry),
        placements_(placements),
        ledger_(ledger),
        lifetime_(lifetime),
        clock_(clock) {}

  // Fills in where the allocation lies, and leaves room for the record. Throws NoRoom, or Full if it can
  // never fit.
  void reserve(Allocation& allocation, size_t record_bytes, std::string_view key);

  // Keeps an object from eviction until the client that is told of it has leased it, and dropped `token`.
  void shield(uint64_t connection, uint64_t token, uint64_t id) { shields_[connection] = {token, id}; }
  void drop_shield(uint64_t connection) { shields_.erase(connection); }

 private:
  struct Shield {
    uint64_t token;
    uint64_t id;
  };

  bool would_fit_without(Allocation allocation, std::span<const uint64_t> ids);
  bool evict(const Allocation& allocation, uint64_t at_least);
  std::string why_full(const Allocation& allocation, size_t record_bytes) const;

  const Instance& instance_;
  const Registry& registry_;
  Placements& placements_;
  Ledger& ledger_;
  Lifetime& lifetime_;
  const Clock& clock_;
  std::unordered_map<uint64_t, Shield> shields_;  // by connection
};

}  // namespace shmt
