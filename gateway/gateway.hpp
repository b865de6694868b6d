// What all of a gateway's threads share. Each connection has a thread, which blocks as any client does.
#pragma once

#include "gateway/link.hpp"
#include "gateway/metrics.hpp"
#include "libshm/client/client.hpp"

namespace shmt::gateway {

struct Gateway {
  const TlsContext& tls;
  MakeCarrier make_ucx;  // none without --transport ucx
  Client daemon;
  std::string prefix;
  uint64_t max_transfers;  // in each direction
  Figures figures;
};

// A key that is not there is an answer, and nobody's fault.
inline bool is_fault(shmt_status status) {
  return status != SHMT_NOT_FOUND && status != SHMT_TIMEOUT && status != SHMT_ABORTED;
}

inline uint64_t bytes_of(const std::vector<TensorSpec>& tensors) {
  uint64_t bytes = 0;
  for (const TensorSpec& tensor : tensors) bytes += tensor.nbytes();
  return bytes;
}

}  // namespace shmt::gateway
