#include "gateway/doorway.hpp"

#include "gateway/addresses.hpp"

namespace shmt::gateway {
namespace {

constexpr uint64_t kTimeToProve = 5 * kSecond;
// Beyond this the oldest goes, so that silent connections cannot keep a real peer out.
constexpr size_t kMaxCallers = 256;

}  // namespace

void Doorway::add(UniqueFd socket) {
  if (callers_.size() == kMaxCallers) {
    refuse(callers_.front().name, "too many came after it");
    callers_.pop_front();
  }
  const std::string name = peer_name(socket.get());
  try {
    callers_.push_back({std::make_unique<Link>(std::move(socket), gateway_.tls, Side::kListener), name,
                        now_ns() + kTimeToProve});
  } catch (const Error& error) {
    refuse(name, error.what());
  }
}

int Doorway::watch(std::vector<pollfd>& watched) const {
  if (callers_.empty()) return -1;
  for (const Caller& caller : callers_) watched.push_back({caller.link->tls().socket(), POLLIN, 0});
  const uint64_t deadline_ns = callers_.front().deadline_ns;
  return static_cast<int>((deadline_ns - std::min(deadline_ns, now_ns())) / kMillisecond) + 1;
}

void Doorway::attend() {
  callers_.remove_if([&](Caller& caller) {
    try {
      if (caller.link->tls().shake_hands()) {
        admit_(std::move(caller.link));
        return true;
      }
      if (now_ns() <= caller.deadline_ns) return false;
      refuse(caller.name, text("it gave no proof in {} s", to_seconds(kTimeToProve)));
    } catch (const Error& error) {
      refuse(caller.name, error.what());
    }
    return true;
  });
}

void Doorway::refuse(const std::string& name, const std::string& reason) {
  ++gateway_.figures.refused_peers;
  warn(text("refused {}: {}", name, reason));
}

}  // namespace shmt::gateway
