#include "libshm/session/pool_view.hpp"

#include "libshm/base/error.hpp"
#include "libshm/process/fork.hpp"

namespace shmt {

const Mapping* PoolView::map(uint64_t end) {
  const std::lock_guard lock(process_mutex());
  const uint64_t span = header_.pool_span.load();
  if (end > span) fail(SHMT_UNSUPPORTED, "an entry in the registry points outside the pool");
  if (mappings_.empty() || mappings_.back().size() < end) {
    current_ = &mappings_.emplace_back(fd_, access_, 0, span);
  }
  return current_;
}

void PoolView::revoke() noexcept {
  for (Mapping& mapping : mappings_) mapping.revoke();
}

}  // namespace shmt
