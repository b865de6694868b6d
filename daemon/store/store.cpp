#include "daemon/store/store.hpp"

#include "daemon/store/recovery.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
Store::Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock, Eviction eviction)
    : instance_(instance),
      backing_(backing),
      clock_(std::move(clock)),
      registry_(instance.registry_memory(), instance.registry_backing()),
      placements_(instance, registry_, capacity, backing),
      tables_(instance, registry_.header()),
      ledger_(registry_, placements_, EvictionOrder(eviction, instance, clock_)) {
  // Records are outside the capacity, so their limit is in step with it.
  registry_.limit_records(std::max(capacity / 4, 16 * kMiB));
  Recovery(registry_, placements_).finish(instance, ledger_, lifetime_, tables_);
}

LeaseTables::Attachment Store::attach(pid_t pid, uid_t uid, uint32_t slots) {
  LeaseTables::Attachment attachment = tables_.create(pid, uid, slots);
  registry_.set(Counter::kClients, tables_.size());
  return attachment;
}

void Store::settle_counters(const std::function<void()>& done) {
  lifetime_.revoke_grants();
  sweep();
  if (!lifetime_.is_backing_a_grant()) return done();
  backing_.post([] {},
                [this, done](const std::exception_ptr&) {
                  sweep();
                  done();
                });
}

void Store::write(uint64_t id, std::string_view bytes) {
  if (registry_.state(id) != State::kDraft) return;
  const Entry& entry = registry_.entry(id);
  write_at(instance_.pool(), bytes.substr(0, entry.bytes), entry.offset);
}

void Store::end(uint64_t id, const Sender& sender, bool even_if_claimed) {
  lifetime_.seal_if_ended(id);
  const State state = registry_.state(id);
  if (!is_live(state)) {
    if (state != State::kFree && registry_.entry(id).ender_ticket == sender.ticket) return;
    fail(SHMT_NOT_FOUND, "the object has ended already");
  }
  if (registry_.entry(id).claimant() != 0 && !even_if_claimed)
    fail(SHMT_NOT_FOUND, "another node has taken the object");
  sender.check_may_change(registry_, id);
  sender.begin_commit(tables_, registry_.entry(id));
  lifetime_.retire(id, sender.ticket);
  lifetime_.reclaim_recent();
}

void Store::hand_over(uint64_t id, const Sender& taker) {
  taker.check_may_change(registry_, id);
  taker.begin_commit(tables_, registry_.entry(id));
  tables_.note_taker(id, taker.table);
  lifetime_.retire(id, taker.ticket);
}

std::optional<uint64_t> Store::handed_to(const Sender& taker) const {
  if (!taker.repeated || taker.ticket == 0) return std::nullopt;
  const auto found = std::ranges::find_if(
      ledger_.ended(), [&](uint64_t id) { return registry_.entry(id).ender_ticket == taker.ticket; });
  return found == ledger_.ended().end() ? std::nullopt : std::optional(*found);
}

void Store::fail_key(const FailRequest& request, const Sender& sender) {
  check_key_fits_rule(request.key, KeyRule::kMustBeFree, sender);
  check_reason(request.reason);
  sender.check_still_wants(tables_);
  seal_if_ended(request.key);
  if (sealed_id(request.key))
    fail(SHMT_ALREADY_EXISTS, "object {} is sealed, so it has not failed", quote(request.key));
  const auto is_anothers = [&](uint64_t id, State) { return registry_.entry(id).owner_uid != sender.uid; };
  if (const auto id = registry_.find_id(request.key, is_anothers)) sender.check_may_change(registry_, *id);
  // First, so that whoever wakes finds it.
  reservations_.publish_note(failure_key(request.key), request.reason, request.ttl_ns, sender.uid);
  while (const auto id = registry_.live_id(request.key)) lifetime_.retire(*id);
  registry_.note_abort(registry_.hash(request.key));
  registry_.wake(registry_.hash(request.key));
}

void Store::check_may_set_lifetime(uint64_t id, const Sender& sender) {
  lifetime_.seal_if_ended(id);
  if (registry_.state(id) != State::kSealed || registry_.entry(id).claimant() != 0)
    fail(SHMT_NOT_FOUND, "the object has ended already");
  sender.check_may_change(registry_, id);
  sender.check_still_wants(tables_);
}

void Store::touch(const TouchRequest& request, const Sender& sender) {
  check_may_set_lifetime(request.id, sender);
  lifetime_.expire_in(request.id, request.ttl_ns);
}

void Store::tie(const TieRequest& request, const Sender& sender) {
  if (request.writer == 0 || request.writer > kMaxWriter)
    fail(SHMT_INVALID_ARGUMENT, "there is no such writer");
  check_may_set_lifetime(request.id, sender);
  lifetime_.tie(request.id, request.writer);
}

Budget Store::budget(Place place) {
  usage(place);
  return placements_[place.placement].budget(place.device);
}

std::optional<uint64_t> Store::sealed_id(std::string_view key) const {
  const auto id = registry_.live_id(key);
  return id && registry_.state(*id) == State::kSealed ? id : std::nullopt;
}

void Store::seal_if_ended(std::string_view key) {
  if (const auto id = registry_.published_id(key)) lifetime_.seal_if_ended(*id);
}

void Store::attend() {
  lifetime_.attend();
  space_.drop_spent_shields();
}

void Store::keep(uint64_t id) {
  ledger_.update(id, [](Entry& entry) { entry.evictable = 0; });
}

void Store::lose_device_pool(uint8_t row) {
  placements_.drop_device_pool(row);
  for (const uint64_t id : registry_.ids()) {
    const bool lost = placements_.budget(Allocation::of(registry_.entry(id))) == row;
    if (lost && is_live(registry_.state(id))) lifetime_.retire(id);
  }
}

}  // namespace shmt
