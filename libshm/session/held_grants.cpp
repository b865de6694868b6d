#include "libshm/session/held_grants.hpp"

#include <algorithm>
#include <bit>

#include "libshm/process/fork.hpp"

namespace shmt {
namespace {

constexpr size_t kMaxGrants = 16;
// What a put leaves of a grant goes back, but the next grant is as large again.
constexpr uint64_t kMostExcess = 4;

}  // namespace

HeldGrants::Choice HeldGrants::choose(uint64_t bytes, bool for_stayers) {
  const std::lock_guard lock(process_mutex());
  if (std::exchange(fork_depth_, fork_depth()) != fork_depth()) grants_.clear();  // they are the parent's
  std::erase_if(grants_, [&](const Grant& grant) { return registry_.state(grant.id) != State::kDraft; });

  const auto suits = [&](const Grant& grant) {
    return grant.for_stayers == for_stayers && grant.bytes >= bytes && grant.bytes <= kMostExcess * bytes;
  };
  const auto found =
      std::ranges::find_if(grants_, [&](const Grant& grant) { return suits(grant) && is_usable(grant.id); });
  if (found != grants_.end()) {
    const Grant grant = *found;
    grants_.erase(found);
    return {grant, grant.bytes};
  }
  // None for a process that puts once, and no second while one is being backed.
  if (++puts_ == 1 || std::ranges::any_of(grants_, suits)) return {};
  return {std::nullopt, round_up(bytes, std::bit_floor(bytes) / 4)};
}

void HeldGrants::add(const Grant& grant) {
  if (grant.id == 0) return;
  const std::lock_guard lock(process_mutex());
  if (grants_.size() == kMaxGrants) grants_.erase(grants_.begin());
  grants_.push_back(grant);
}

}  // namespace shmt
