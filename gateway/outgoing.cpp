#include "gateway/outgoing.hpp"

#include <poll.h>

#include <algorithm>

#include "gateway/addresses.hpp"

namespace shmt::gateway {
namespace {

constexpr size_t kMaxIdleLinks = 32;

}  // namespace

void OutgoingLinks::ask(const std::string& node, std::unique_ptr<Link>& link, const Meanwhile& meanwhile,
                        const std::function<void()>& ask) {
  link = take_idle(node);
  const uint64_t start_ns = now_ns();
  try {
    if (link) return ask();
  } catch (const Refusal&) {
    throw;
  } catch (const Error&) {
    // The other end may have closed it while it was idle, or been started anew. That shows at once.
    if (now_ns() - start_ns > kSecond || !link->control().has_hung_up()) throw;
  }
  link.reset();
  link = connect(node, meanwhile);
  ask();
}

std::unique_ptr<Link> OutgoingLinks::connect(const std::string& node, const Meanwhile& meanwhile) {
  auto link = std::make_unique<Link>(connect_to_peer(node, meanwhile), gateway_.tls, Side::kCaller);
  for (link->control().restart(); !link->tls().shake_hands(); meanwhile()) {
    link->control().check_not_silent();
    pollfd answer{link->tls().socket(), POLLIN, 0};
    poll(&answer, 1, kGlanceMs);
  }
  link->open(gateway_.make_ucx, meanwhile);
  return link;
}

std::unique_ptr<Link> OutgoingLinks::take_idle(const std::string& node) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(idle_, node, &decltype(idle_)::value_type::first);
  if (found == idle_.end()) return nullptr;
  std::unique_ptr<Link> link = std::move(found->second);
  idle_.erase(found);
  return link;
}

void OutgoingLinks::keep(const std::string& node, std::unique_ptr<Link> link) {
  if (!link) return;
  const std::lock_guard lock(mutex_);
  idle_.emplace_front(node, std::move(link));
  if (idle_.size() > kMaxIdleLinks) idle_.pop_back();
}

}  // namespace shmt::gateway
