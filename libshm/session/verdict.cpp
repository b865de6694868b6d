#include "libshm/session/verdict.hpp"

#include <chrono>
#include <thread>

#include "libshm/base/clock.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// A commit takes microseconds, so only a daemon that is frozen inside one uses this up.
constexpr uint64_t kCommitWait = 2 * kSecond;

bool daemon_lives(const Session& session) {
  try {
    return is_locked(open_segment(session.names().registry(), Access::kRead).get());
  } catch (const Error&) {
    return !session.ended();
  }
}

// The entry's state once the daemon is not in the middle of this ticket's commit.
State settled_state(const Lease& ticket, uint64_t id, bool (*is_before_commit)(State)) {
  const RegistryView& registry = ticket.session().registry();
  for (const uint64_t deadline = now_ns() + kCommitWait;
       is_before_commit(registry.state(id)) && registry.entry(id).ender_ticket == ticket.value() &&
       daemon_lives(ticket.session()) && now_ns() < deadline;) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return registry.state(id);
}

}  // namespace

bool was_ended(const Lease& ticket, uint64_t id) {
  ticket.withdraw();
  const State state = settled_state(ticket, id, is_live);
  return !is_live(state) && ticket.session().registry().entry(id).ender_ticket == ticket.value();
}

bool was_sealed(const Lease& ticket, uint64_t id) {
  ticket.withdraw();
  const State state = settled_state(ticket, id, [](State now) { return now == State::kDraft; });
  return state == State::kOpen || state == State::kSealed || state == State::kRetired;
}

std::optional<uint64_t> was_handed(const Lease& ticket) {
  ticket.withdraw();
  const RegistryView& registry = ticket.session().registry();
  for (uint32_t slot = 0; slot < registry.entries_used(); ++slot) {
    if (registry.entries[slot].ender_ticket != ticket.value()) continue;
    const uint64_t id = registry.entries[slot].tag.load().id(slot);
    if (was_ended(ticket, id)) return id;
  }
  return std::nullopt;
}

// Not by its key, which a taker may have freed already.
std::optional<uint64_t> was_put(const Lease& ticket) {
  ticket.withdraw();
  const RegistryView& registry = ticket.session().registry();
  for (uint32_t slot = 0; slot < registry.entries_used(); ++slot) {
    const uint64_t id = registry.entries[slot].tag.load().id(slot);
    if (registry.entries[slot].writer_ticket == ticket.value() && was_sealed(ticket, id)) return id;
  }
  return std::nullopt;
}

}  // namespace shmt
