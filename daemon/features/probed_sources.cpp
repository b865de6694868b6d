#include "daemon/features/probed_sources.hpp"

#include "libshm/base/clock.hpp"

namespace shmt {
namespace {

constexpr uint64_t kRememberedFor = 5 * kSecond;
constexpr size_t kMostRemembered = 32;
constexpr uint64_t kMostHeldBytes = 512 * kMiB;

}  // namespace

void ProbedSources::add(const Task& probe) {
  const bool holds_bytes = is_sealed(probe.source->get()) && probe.source_bytes <= kMostHeldBytes;
  if (!holds_bytes && probe.job.identity.probed_status.empty()) return;
  entries_.push_back({{probe.job.identity, holds_bytes ? probe.source : nullptr},
                      holds_bytes ? probe.source_bytes : 0,
                      now_ns() + kRememberedFor});
  held_bytes_ += entries_.back().held_bytes;
  forget_old();
}

std::vector<ProbedSource> ProbedSources::list() const {
  std::vector<ProbedSource> sources(entries_.size());
  std::transform(entries_.rbegin(), entries_.rend(), sources.begin(),
                 [](const Entry& entry) { return entry.source; });
  return sources;
}

void ProbedSources::forget_old() {
  while (!entries_.empty() && (entries_.front().expiry_ns <= now_ns() || entries_.size() > kMostRemembered ||
                               held_bytes_ > kMostHeldBytes)) {
    held_bytes_ -= entries_.front().held_bytes;
    entries_.pop_front();
  }
  if (!entries_.empty()) timer_.fire_by(entries_.front().expiry_ns);
}

}  // namespace shmt
