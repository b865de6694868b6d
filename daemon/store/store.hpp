// The requests on objects: what each means, and who may make it. It knows no sockets.
#pragma once

#include "daemon/store/admission.hpp"
#include "daemon/store/grants.hpp"
#include "daemon/store/space.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {

// How a Fill says that the object will come another way, so that those who wait for its key go on waiting.
class FillWithdrawn : public Error {
 public:
  FillWithdrawn() : Error(SHMT_UNAVAILABLE, "the object will be made another way") {}
};

class Store {
 public:
  // Adopts whatever the instance holds; or throws, having changed nothing. `backing` runs its work in order.
  Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock = now_ns,
        Eviction eviction = Eviction::kLru);

  const Registry& registry() const { return registry_; }
  const NamedPlacement& named_segments() const { return placements_.named(); }

  LeaseTables::Attachment attach(pid_t pid, uid_t uid, uint32_t slots = 0);
  bool any_table_unlinked() const { return tables_.any_unlinked(); }
  Admission& admission() { return admission_; }

  // Makes a draft, or finds what an earlier copy of the request made. Throws NoRoom.
  uint64_t create(const CreateRequest& request, const Sender& sender, Turn turn = Turn::kThorough);
  // As Lifetime::prepare.
  bool prepare(uint64_t id, Executor::Done done);
  // As Grants::give, for the writer of `id`.
  uint64_t grant(uint64_t id, uint64_t bytes, const Sender& sender);
  // Writes the content, if there is any, into a prepared draft, and seals it.
  void fill(uint64_t id, std::string_view content, const Sender& sender);
  void seal(const SealRequest& request, const Sender& sender);
  void end(uint64_t id, const Sender& sender);
  // Ends a sealed object for a taker that has no lease on it, and whose ticket keeps it from now on.
  void hand_over(uint64_t id, const Sender& taker);
  // What an earlier copy of the request was handed.
  std::optional<uint64_t> handed_to(const Sender& taker) const;
  // As Lifetime::listen.
  void listen(std::function<void(uint64_t id)> listener) { lifetime_.listen(std::move(listener)); }
  // Aborts the key's drafts, and leaves the reason for those who wait for it.
  void fail_key(const FailRequest& request, const Sender& sender);
  void touch(const TouchRequest& request, const Sender& sender);

  // Throws Unsupported if there is no such memory.
  Budget budget(Placement placement, uint8_t device);
  Usage usage(Placement placement, uint8_t device) { return placements_[placement].usage(device); }
  std::optional<uint64_t> sealed_id(std::string_view key) const;
  // See Lifetime::seal_if_ended.
  void seal_if_ended(std::string_view key);
  // Starts to write a draft, and calls `done` once its writer is no longer used.
  using Fill = std::function<void(DraftWriter, Executor::Done done)>;
  // Makes an object for `owner`. Throws NoRoom. Later it calls `done`, with Aborted if somebody removed the
  // draft meanwhile.
  void create_by(Fill fill, const CreateRequest& request, uid_t owner, Turn turn, Executor::Done done);
  // Makes a sealed object not evictable.
  void keep(uint64_t id);
  void shield(uint64_t id, uint64_t table, uint64_t ticket) { space_.shield(id, table, ticket); }

  void add_device_pool(uint8_t row, const DevicePool& pool) { placements_.add_device_pool(row, pool); }
  void lose_device_pool(uint8_t row);

  // These are Lifetime's.
  void sweep() { lifetime_.sweep(); }
  void attend();
  // Sweeps, and takes every grant back, so that the counters show only objects. Then, or later, calls `done`.
  void settle_counters(const std::function<void()>& done);
  bool needs_sweeps() const { return lifetime_.needs_sweeps(); }
  uint64_t next_expiry_ns() const { return ledger_.next_expiry_ns(); }

 private:
  std::optional<uint64_t> earlier_copy(const CreateRequest& request, const Sender& sender);
  uint64_t add_draft(const CreateRequest& request, std::span<const std::byte> record,
                     const ObjectLayout& layout, const Sender& writer, Turn turn);
  void check_key_is_free(const CreateRequest& request, const Sender& writer);
  void begin_commit(uint64_t id, const Sender& sender);
  void check_wanted(const Sender& sender) const;
  void check_may_change(uint64_t id, const Sender& sender) const;

  Instance& instance_;
  Executor& backing_;
  Clock clock_;
  Registry registry_;
  Placements placements_;
  LeaseTables tables_;
  Ledger ledger_;
  Lifetime lifetime_{instance_, registry_, placements_, ledger_, tables_, clock_};
  Space space_{registry_, placements_, ledger_, lifetime_, tables_};
  Grants grants_{registry_, placements_, ledger_, lifetime_, space_, clock_};
  Admission admission_{registry_, ledger_, clock_};
};

}  // namespace shmt
