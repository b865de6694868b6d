#include "daemon/features/probed_sources.hpp"

#include "libshm/base/clock.hpp"

namespace shmt {
namespace {

constexpr uint64_t kRememberedFor = 5 * kSecond;
constexpr size_t kMostRemembered = 32;
constexpr uint64_t kMostHeldBytes = 512 * kMiB;

}  // namespace

void ProbedSources::add(const Task& probe) {
  if (!is_sealed(probe.source->get()) || probe.source_bytes > kMostHeldBytes) return;
  entries_.push_back(
      {{probe.job.identity.name, probe.source}, probe.source_bytes, now_ns() + kRememberedFor});
  held_bytes_ += probe.source_bytes;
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
