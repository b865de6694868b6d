// Finds room for a new object, and evicts others for it if need be.
#pragma once

#include <unordered_map>

#include "daemon/store/eviction_plan.hpp"
#include "daemon/store/lifetime.hpp"
#include "libshm/base/error.hpp"

namespace shmt {

// Full, for a request that could succeed later.
class NoRoom : public Error {
 public:
  NoRoom(const std::string& message, const Allocation& wanted, uint64_t bytes_lacking)
      : Error(SHMT_FULL, message), allocation(wanted), lacking(bytes_lacking) {}

  Allocation allocation;
  uint64_t lacking;  // even if all that can be were evicted
  // A grant is in the way for a moment. The request waits for that, whatever its timeout.
  bool is_passing = false;
};

// How hard a request may try.
enum class Turn {
  kBehindAnother,  // not at all: it only learns what it lacks
  kQuick,          // at a cost that does not grow with the clients and their leases
  kThorough,       // and if that fails, after a sweep
};

class Space {
 public:
  Space(Registry& registry, Placements& placements, Ledger& ledger, Lifetime& lifetime,
        const LeaseTables& tables)
      : registry_(registry), placements_(placements), ledger_(ledger), lifetime_(lifetime), tables_(tables) {}

  // Fills in where the allocation lies, and leaves room for the record. Throws NoRoom, or Full if it can
  // never fit.
  void reserve(Allocation& allocation, size_t record_bytes, std::string_view key, Turn turn);

  // Only if there is room as things are.
  bool reserve_if_free(Allocation& allocation, size_t record_bytes);

  // Keeps an object from eviction until the client that is told of it has leased it, and dropped `ticket`.
  void shield(uint64_t id, uint64_t table, uint64_t ticket) { shields_.emplace(id, Shield{table, ticket}); }
  void drop_spent_shields();

 private:
  struct Shield {
    uint64_t table;
    uint64_t ticket;
  };
  struct Demand {
    Allocation& allocation;
    size_t record_bytes;
    uint64_t lacking = 0;
  };

  bool fits(Demand& demand, bool only_among_stayers);
  bool make_room(Demand& demand, LeaseCheck::Basis basis);
  std::optional<EvictionPlan> plan_room(Demand& demand, LeaseCheck::Basis basis);
  uint64_t lacking(const Allocation& allocation, uint64_t bytes_to_evict);
  bool is_shielded(uint64_t id) const;
  std::string why_full(const Allocation& allocation, size_t record_bytes) const;

  Registry& registry_;
  Placements& placements_;
  Ledger& ledger_;
  Lifetime& lifetime_;
  const LeaseTables& tables_;
  std::unordered_multimap<uint64_t, Shield> shields_;  // by id
};

}  // namespace shmt
