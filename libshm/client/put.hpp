// A put: in one request if the object is small or there is a grant for it, and else through a draft.
#pragma once

#include <span>

#include "libshm/client/object.hpp"
#include "libshm/session/session.hpp"

namespace shmt {

// `sources` go with the request's tensors. Returns the object's id.
uint64_t put_object(const std::shared_ptr<Session>& session, ReserveRequest request,
                    std::span<const shmt_tensor> sources, void* cuda_stream);
// Puts the tensors and the metadata of an object in host memory as `request` says, and leases the copy.
std::shared_ptr<const Held> put_copy(const std::shared_ptr<Session>& session, ReserveRequest request,
                                     const Object& original);

}  // namespace shmt
