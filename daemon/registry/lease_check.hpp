// One round of questions about who holds what. Its answers are good for entries that were retired before it
// was made. It reads as little as it can: the counts where they tell, and each table once at most.
#pragma once

#include <optional>

#include "daemon/registry/lease_tables.hpp"
#include "libshm/format/registry_view.hpp"

namespace shmt {

class LeaseCheck {
 public:
  // A count can be too high for good, so only kTables is sure to find an entry free.
  enum class Basis { kCounts, kTables };

  LeaseCheck(const LeaseTables& tables, const RegistryView& registry, Basis basis);

  bool is_leased(uint64_t id);
  // Says yes, rather than read every table, if the count cannot tell.
  bool may_be_leased(uint64_t id) const;

 private:
  const LeaseScan& all_tables();
  bool is_in_slot(uint64_t table, uint64_t ticket) const;

  const LeaseTables& tables_;
  const RegistryView& registry_;
  std::optional<LeaseScan> all_;
};

}  // namespace shmt
