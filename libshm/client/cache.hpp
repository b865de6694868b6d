// Results that clients compute: once on a node, and with a disk once for all nodes.
//
// Whoever computes holds an empty draft under the result's key, which the others wait for. The daemon aborts
// it if its writer dies, and one of them then makes the next.
#pragma once

#include "libshm/client/client.hpp"
#include "libshm/client/draft.hpp"

namespace shmt {

// The result, from memory or from the disk. If there is none, `claim` has made a draft of its argument, which
// the caller is to keep until it has computed. `wait` is for another's computation.
std::shared_ptr<const Held> cache_get(Client& client, const std::string& key, Wait& wait,
                                      const std::function<void(ReserveRequest)>& claim);
// Publishes the result, and has the daemon keep it on its disk, if it has one.
uint64_t cache_put(const std::shared_ptr<Session>& session, ReserveRequest request,
                   std::span<const shmt_tensor> sources, void* cuda_stream);

}  // namespace shmt
