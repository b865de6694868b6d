#include "gateway/doorway.hpp"

#include "gateway/addresses.hpp"

namespace shmt::gateway {
namespace {

constexpr uint64_t kTimeToProve = 5 * kSecond;
// Beyond this the oldest goes, so that silent connections cannot keep a real peer out.
constexpr size_t kMaxCallers = 256;
constexpr size_t kMaxUnprovedMessageBytes = 256;
constexpr const char* kWrongSecret = "the two gateways have different secrets (see --secret-file)";

}  // namespace

void prove_to_listener(const Secret& secret, Conversation& listener, const Meanwhile& meanwhile) {
  Challenge challenge{new_nonce()};
  listener.limit_messages(kMaxUnprovedMessageBytes);
  listener.send(Nonce{challenge.callers_nonce});
  challenge.listeners_nonce = listener.await<Nonce>(meanwhile).text;
  listener.send(Proof{secret.proof(Side::kCaller, challenge)});
  if (!secret.is_proof(listener.await<Proof>(meanwhile).text, Side::kListener, challenge))
    throw Error(SHMT_PERMISSION_DENIED, kWrongSecret);
  listener.limit_messages(kMaxMessageBytes);
}

void Doorway::add(UniqueFd socket) {
  if (callers_.size() == kMaxCallers) {
    refuse(callers_.front(), "too many came after it");
    callers_.pop_front();
  }
  callers_.push_back({std::make_unique<Link>(std::move(socket)), now_ns() + kTimeToProve});
  callers_.back().link->control().limit_messages(kMaxUnprovedMessageBytes);
}

int Doorway::watch(std::vector<pollfd>& watched) const {
  if (callers_.empty()) return -1;
  for (const Caller& caller : callers_) watched.push_back({caller.link->control().socket(), POLLIN, 0});
  const uint64_t deadline_ns = callers_.front().deadline_ns;
  return static_cast<int>((deadline_ns - std::min(deadline_ns, now_ns())) / kMillisecond) + 1;
}

void Doorway::attend() {
  callers_.remove_if([&](Caller& caller) {
    try {
      if (!advance(caller)) return false;
    } catch (const Error& error) {
      refuse(caller, error.what());
      return true;
    }
    admit_(std::move(caller.link));
    return true;
  });
}

bool Doorway::advance(Caller& caller) {
  Conversation& control = caller.link->control();
  control.read();
  if (!caller.challenge && control.peek()) {
    caller.challenge = {control.take<Nonce>().text, new_nonce()};
    control.send(Nonce{caller.challenge->listeners_nonce});
  }
  if (!caller.challenge || !control.peek()) {
    control.check_open();
    if (now_ns() > caller.deadline_ns)
      fail(SHMT_TIMEOUT, "it gave no proof in {} s", to_seconds(kTimeToProve));
    return false;
  }
  if (!gateway_.secret.is_proof(control.take<Proof>().text, Side::kCaller, *caller.challenge)) {
    control.send(Failure{SHMT_PERMISSION_DENIED, kWrongSecret});
    throw Error(SHMT_PERMISSION_DENIED, kWrongSecret);
  }
  control.send(Proof{gateway_.secret.proof(Side::kListener, *caller.challenge)});
  control.limit_messages(kMaxMessageBytes);
  return true;
}

void Doorway::refuse(Caller& caller, const std::string& reason) {
  ++gateway_.figures.refused_peers;
  warn(text("refused {}: {}", peer_name(caller.link->control().socket()), reason));
}

}  // namespace shmt::gateway
