// Takes over from an earlier daemon, which may have died between any two stores.
#pragma once

#include "daemon/store/lifetime.hpp"

namespace shmt {

class Recovery {
 public:
  // Checks the entries, and has them occupy their memory. It changes nothing that is shared, so it may throw.
  Recovery(Registry& registry, Placements& placements);

  // Finishes what the last daemon left half done, and ends what went with it.
  void finish(Instance& instance, Ledger& ledger, Lifetime& lifetime, LeaseTables& tables);

 private:
  Registry& registry_;
  Placements& placements_;
  std::vector<uint64_t> ids_;
};

}  // namespace shmt
