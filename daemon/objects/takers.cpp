#include "daemon/objects/takers.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

Error writer_gave_up(std::string_view key) {
  return {SHMT_ABORTED, text("the writer of {} died or gave up", quote(key))};
}

}  // namespace

Takers::Takers(EventLoop& loop, Connections& connections, Store& store)
    : connections_(connections), store_(store), timer_(loop, [this] { time_out(); }) {
  store.listen([this](uint64_t id) { changed(id); });
}

Takers::~Takers() {
  store_.listen([](uint64_t) {});
}

void Takers::request(uint64_t connection, TakeRequest request, const Sender& sender) {
  check_key(request.key);
  const Registry& registry = store_.registry();
  if (const auto id = store_.handed_to(sender)) return connections_.reply(connection, {*id});
  store_.seal_if_ended(request.key);
  if (const auto id = store_.sealed_id(request.key)) return offer(*id, connection, sender);
  if (registry.aborted_since(request.aborts_seen, registry.hash(request.key)))
    throw writer_gave_up(request.key);

  const uint64_t deadline_ns = now_ns() + std::min(request.wait_ns, kForever);
  takers_.emplace(connection, Taker{sender, lines_.emplace(std::move(request.key), connection), deadline_ns});
  deadlines_.emplace(deadline_ns, connection);
  timer_.fire_by(deadline_ns);
}

void Takers::cancel(uint64_t connection) {
  const auto taker = takers_.extract(connection);
  if (!taker) return;
  lines_.erase(taker.mapped().place);
  deadlines_.erase({taker.mapped().deadline_ns, connection});
}

void Takers::changed(uint64_t id) {
  if (lines_.empty()) return;
  const Registry& registry = store_.registry();
  const std::string key(registry.record(registry.entry(id)).key());
  if (registry.state(id) == State::kAborted) return abort(key);
  while (registry.state(id) == State::kSealed && lines_.contains(key)) {
    const uint64_t connection = lines_.lower_bound(key)->second;
    const Sender sender = takers_.at(connection).sender;
    cancel(connection);
    connections_.attempt(connection, [&] { offer(id, connection, sender); });
  }
}

void Takers::offer(uint64_t id, uint64_t connection, const Sender& sender) {
  // Opening memory outside the pool can fail, and a taker must learn that before the object ends.
  const Entry& entry = store_.registry().entry(id);
  if (entry.placement != Placement::kPool || entry.kind > Kind::kStream)
    fail(SHMT_NOT_FOUND, "lease the object, and then end it");
  store_.hand_over(id, sender);
  connections_.reply(connection, {id});
}

void Takers::abort(const std::string& key) {
  while (lines_.contains(key)) {
    const uint64_t connection = lines_.lower_bound(key)->second;
    cancel(connection);
    connections_.refuse(connection, writer_gave_up(key));
  }
}

void Takers::time_out() {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now_ns()) {
    const uint64_t connection = deadlines_.begin()->second;
    cancel(connection);
    connections_.refuse(connection, Error(SHMT_TIMEOUT, "no object came"));
  }
  if (!deadlines_.empty()) timer_.fire_by(deadlines_.begin()->first);
}

}  // namespace shmt
