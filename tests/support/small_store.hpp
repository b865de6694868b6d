// A store on real segments, with a small registry, a clock that the test moves, and no threads.
#pragma once

#include <deque>

#include "daemon/store/store.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/lease_count.hpp"

namespace shmt {

// Does the work when it is told to, in order.
class ManualExecutor : public Executor {
 public:
  void post(Work work, Done done) override { tasks_.emplace_back(std::move(work), std::move(done)); }

  void run() {
    for (; !tasks_.empty(); tasks_.pop_front()) {
      std::exception_ptr failure;
      try {
        tasks_.front().first();
      } catch (...) {
        failure = std::current_exception();
      }
      if (tasks_.front().second) tasks_.front().second(failure);
    }
  }

  void forget() { tasks_.clear(); }

 private:
  std::deque<std::pair<Work, Done>> tasks_;
};

inline void write_word(int fd, uint64_t word, uint64_t offset) {
  write_at(fd, {reinterpret_cast<const char*>(&word), sizeof word}, offset);
}

// A client's lease table, written by hand.
struct HandClient {
  explicit HandClient(Store& store)
      : attachment(store.attach(0, 0)), counts(open_segment(store.names().counts(), Access::kWrite)) {}

  void hold(uint32_t slot, uint64_t value) {
    count(std::exchange(held[slot], value), -1);
    write_word(attachment.to_map.get(), value, lease_table_bytes(slot));
    count(value, 1);
  }
  void count(uint64_t id, int change) const {
    if (id == 0 || (id & kTicketBit) != 0) return;
    std::atomic<uint64_t> word = read_word(counts.get(), slot_of(id) * sizeof id);
    change_count(word, id, change);
    write_word(counts.get(), word, slot_of(id) * sizeof id);
  }
  // A new request, whose ticket takes the place of the one before in slot 0.
  Sender sender(uid_t uid = 0) {
    const uint64_t ticket = kTicketBit | attachment.number << 32 | ++tickets << kTicketSlotBits;
    hold(0, ticket);
    return {uid, attachment.number, ticket};
  }
  void die() { attachment.lock.reset(); }

  LeaseTables::Attachment attachment;
  UniqueFd counts;
  std::map<uint32_t, uint64_t> held;
  uint64_t tickets = 0;
};

struct SmallStore {
  static constexpr RegistryGeometry kGeometry{
      .entries = 64, .record_units = 512, .wake_words = 4, .aborts = 4};

  explicit SmallStore(uint64_t capacity = 8 * kMiB) { start(capacity); }
  SmallStore(uint64_t capacity, const RegistryGeometry& other_geometry, Eviction policy = Eviction::kAuto)
      : geometry(other_geometry), eviction(policy) {
    start(capacity);
  }
  explicit SmallStore(Clock other_clock) : clock(std::move(other_clock)) { start(); }
  ~SmallStore() {
    crash();
    Instance::purge(socket);
  }

  void crash() {
    backing.forget();
    store.reset();
    instance.reset();
  }
  void start(uint64_t capacity = 8 * kMiB) {
    crash();
    instance.emplace(socket, std::nullopt, geometry);
    store.emplace(*instance, capacity, backing, clock, eviction);
    backing.run();
  }

  static ReserveRequest request(const std::string& key, uint64_t bytes, KeyRule rule = KeyRule::kMustBeFree) {
    return {{.key = key, .rule = rule, .contents = {{{"x", SHMT_UINT8, {static_cast<int64_t>(bytes)}}}}}};
  }
  uint64_t reserve(const ReserveRequest& wanted, const Sender& sender, Turn turn = Turn::kThorough) {
    return store->reservations().reserve(wanted.object, wanted.place, sender, turn);
  }
  void publish(uint64_t id, const Sender& sender, KeyRule rule = KeyRule::kMustBeFree) {
    store->reservations().publish(id, rule, sender);
  }
  uint64_t draft(const ReserveRequest& wanted, const Sender& sender) {
    ++now;
    const uint64_t id = reserve(wanted, sender);
    store->reservations().prepare(id, [](const std::exception_ptr&) {});
    backing.run();
    return id;
  }
  uint64_t put(HandClient& client, const ReserveRequest& wanted) {
    const Sender sender = client.sender();
    const uint64_t id = draft(wanted, sender);
    publish(id, sender, wanted.object.rule);
    client.hold(0, 0);
    return id;
  }
  void read_at_time(uint64_t id, uint64_t time) {
    write_word(open_segment(instance->names().uses(), Access::kWrite).get(), time, slot_of(id) * sizeof time);
  }

  const Registry& registry() { return store->registry(); }
  State state(uint64_t id) { return registry().state(id); }
  uint64_t count(Counter which) { return registry().counter(which); }

  const std::string socket = text("/tmp/shmt-store-{}.sock", getpid());  // only a name; no file is made
  RegistryGeometry geometry = kGeometry;
  Eviction eviction = Eviction::kAuto;
  uint64_t now = kSecond;
  Clock clock = [this] { return now; };
  ManualExecutor backing;
  std::optional<Instance> instance;
  std::optional<Store> store;
};

}  // namespace shmt
