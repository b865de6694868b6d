// What became of a request whose reply never came.
//
// The daemon notes a request's ticket in the entry, then checks that the sender still holds it, and only then
// commits. These withdraw the ticket and then read the entry. So either they see the note, or the daemon sees
// the withdrawal: whatever they answer stays true.
#pragma once

#include <optional>

#include "libshm/session/session.hpp"

namespace shmt {

// An entry that has been freed counts as not ended by this ticket, so the caller should have a lease on it.
bool was_ended(const Lease& ticket, uint64_t id);
bool was_sealed(const Lease& ticket, uint64_t id);
// For a put in one request: the id of the object, if it was sealed.
std::optional<uint64_t> was_put(const Lease& ticket);
// For a take that waited: the id of the object, if it was handed over.
std::optional<uint64_t> was_handed(const Lease& ticket);

}  // namespace shmt
