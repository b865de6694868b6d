// Memory that a writer gets ahead of its next put, so that the put is a copy and one request.
//
// A grant is a draft under a key of its own. An idle one has no lease, and is taken back when anybody needs
// the room. Its writer leases it and looks again before the first byte, as a reader does. The put frees the
// grant's entry before it makes the object's, so no two entries ever share memory.
#pragma once

#include "daemon/store/sender.hpp"
#include "daemon/store/space.hpp"

namespace shmt {

class Grants {
 public:
  Grants(Registry& registry, Placements& placements, Ledger& ledger, Lifetime& lifetime, Space& space,
         const Clock& clock)
      : registry_(registry),
        placements_(placements),
        ledger_(ledger),
        lifetime_(lifetime),
        space_(space),
        clock_(clock) {}

  // For more puts like that entry's. Returns 0 if there is no room to spare.
  uint64_t give(const Entry& like, uint64_t bytes, const Sender& sender);
  // Ends the grant, and leaves its first `bytes` reserved. Throws NotFound if the put must be made without
  // it.
  Allocation surrender(uint64_t id, uint64_t bytes, size_t record_bytes, const Sender& sender);

 private:
  Registry& registry_;
  Placements& placements_;
  Ledger& ledger_;
  Lifetime& lifetime_;
  Space& space_;
  const Clock& clock_;
};

}  // namespace shmt
