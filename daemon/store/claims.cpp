// The daemons' parts in a take between nodes, which libshm/remote/receipt.hpp describes.
#include "daemon/store/store.hpp"

namespace shmt {

// A claimed object stays sealed, so it expires or is evicted just as it would have.
void Store::claim(const ClaimRequest& request, const Sender& sender) {
  lifetime_.seal_if_ended(request.id);
  if (registry_.state(request.id) != State::kSealed) fail(SHMT_NOT_FOUND, "the object has ended already");
  Entry& entry = registry_.entry(request.id);
  const uint64_t claimant = claimant_of(request.node);
  if (entry.kind == Kind::kQueue) fail(SHMT_INVALID_ARGUMENT, "a queue cannot be taken");
  if (entry.claimant() != claimant && (entry.claimant() != 0 || request.is_delivered))
    fail(SHMT_NOT_FOUND, "the object is not that node's");
  sender.check_may_change(registry_, request.id);
  sender.check_still_wants(tables_);
  if (request.is_delivered) {
    lifetime_.retire(request.id);
    lifetime_.reclaim_recent();
  } else {
    entry.replaces = claimant;
  }
}

void Reservations::deliver(uint64_t id, const Sender& taker) {
  Entry& entry = registry_.entry(id);
  const std::string key(registry_.record(entry).key()), receipt(registry_.record(entry).note());
  // They may have been told that this node has won, and may go on only after the receipt has been removed.
  while (const auto rival = registry_.find_id(key, [&](uint64_t other, State) { return other != id; }))
    lifetime_.retire(*rival);
  taker.begin_commit(tables_, entry);
  lifetime_.publish(id, std::nullopt);
  try {
    publish_note(key, receipt, 0, taker.uid);
  } catch (const Error&) {
    // The copy itself is then the receipt, as it is if the daemon dies here.
  }
}

}  // namespace shmt
