#include "daemon/store/dependents.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// For each object. Counting then takes about a thousandth of the daemon's time.
constexpr uint64_t kRestAfterCount = 50'000;

}  // namespace

Dependents::Iterator Dependents::from_writer(uint64_t writer) const {
  return ledger_.dependents().lower_bound({writer, kHostBudget});
}

size_t Dependents::notice_ended_writers() {
  size_t writers = 0;
  for (uint64_t writer = 1; from_writer(writer) != ledger_.dependents().end(); ++writer, ++writers) {
    writer = from_writer(writer)->writer;
    if (instance_.writer_lives(writer)) continue;
    const auto set_deadline = [now = clock_()](Entry& entry) {
      entry.expires_ns = now + (entry.is_tied() ? kTiedTime : kOrphanTime);
    };
    for (auto next = from_writer(writer); next != ledger_.dependents().end() && next->writer == writer;)
      ledger_.update(next++->id, set_deadline);
  }
  return writers;
}

void Dependents::count_idle() {
  const uint64_t now = clock_();
  if (now < next_count_ns_) return;
  std::vector<uint64_t> last_uses;
  uint64_t bytes = 0;
  for (const Ledger::Dependent& object : ledger_.dependents()) {
    if (object.budget != kHostBudget || object.created_ns + kIdleTime > now) continue;
    if (last_uses.empty()) last_uses = instance_.last_uses(registry_.entries_used());
    if (last_uses[slot_of(object.id)] <= now - kIdleTime)
      bytes += registry_.entry(object.id).occupied_bytes();
  }
  registry_.set(Counter::kIdleBytes, bytes);
  next_count_ns_ = now + kRestAfterCount * (ledger_.dependents().size() + last_uses.size() / 16);
}

std::string Dependents::describe_oldest(Budget budget) const {
  const auto& all = ledger_.dependents();
  const Ledger::Dependent* oldest = nullptr;
  for (auto first = all.begin(); first != all.end(); first = from_writer(first->writer + 1)) {
    const auto own = all.lower_bound({first->writer, budget});
    if (own != all.end() && own->budget == budget && (!oldest || own->created_ns < oldest->created_ns))
      oldest = &*own;
  }
  if (oldest == nullptr) return "";
  const uint64_t age_ns = clock_() - std::min(clock_(), oldest->created_ns);
  return text("the oldest object with no ttl is {}, put {} s ago",
              quote(registry_.record(registry_.entry(oldest->id)).key()), age_ns / kSecond);
}

}  // namespace shmt
