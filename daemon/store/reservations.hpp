// The two steps that make every object.
//
// A reservation is memory and an entry that no reader can find. Publishing it gives it its key. Most
// reservations are drafts, which know their object and claim its key meanwhile. A grant is one that is made
// ahead of a client's next put, under a key of its own. An idle grant has no lease, and is taken back when
// anybody needs the room; its writer leases it and looks again before the first byte, as a reader does.
#pragma once

#include "daemon/store/key_rules.hpp"
#include "daemon/store/space.hpp"

namespace shmt {

// How a Fill says that the object will come another way, so that those who wait for its key go on waiting.
class NotFilled : public Error {
 public:
  NotFilled() : Error(SHMT_UNAVAILABLE, "the object will be made another way") {}
};

class Reservations {
 public:
  Reservations(Registry& registry, Placements& placements, Ledger& ledger, Lifetime& lifetime, Space& space,
               const LeaseTables& tables, const Clock& clock)
      : registry_(registry),
        placements_(placements),
        ledger_(ledger),
        lifetime_(lifetime),
        space_(space),
        tables_(tables),
        clock_(clock) {}

  // These make a draft, or find what an earlier copy of the request made. The first throws NoRoom, and the
  // second NotFound if the put must be made without the grant.
  uint64_t reserve(const NewObject& object, Place place, const Sender& writer, Turn turn = Turn::kThorough);
  uint64_t reserve_in_grant(const NewObject& object, uint64_t grant, const Sender& writer);
  // For more puts like that of `earlier`. Returns 0 if there is no room to spare.
  uint64_t reserve_grant(uint64_t earlier, uint64_t bytes, const Sender& writer);
  // As Lifetime::prepare.
  bool prepare(uint64_t id, Executor::Done done);

  // A draft that the rule refuses is aborted.
  void publish(uint64_t id, KeyRule rule, const Sender& writer);
  void end_stream(uint64_t id, const Sender& writer);

  // Starts to write a draft, and calls `done` once its writer is no longer used.
  using Fill = std::function<void(DraftWriter, Executor::Done done)>;
  // Prepares, fills and publishes a draft of the daemon's own. Then it calls `done`, with Aborted if somebody
  // removed the draft meanwhile.
  void fill_and_publish(uint64_t id, KeyRule rule, const Sender& daemon, Fill fill, Executor::Done done);
  // Publishes an object of the daemon's own that has only a note. A full pool does not keep it out.
  void publish_note(const std::string& key, std::string_view note, uint64_t ttl_ns, uid_t owner);

 private:
  // Fills in where the memory lies, and sees to it that the registry has room for the record.
  using FindMemory = std::function<void(Allocation& memory, size_t record_bytes)>;

  uint64_t make_draft(const NewObject& object, Place place, const Sender& writer, const FindMemory& find);
  std::optional<uint64_t> earlier_copy(std::string_view key, const Sender& writer) const;
  uint64_t add_entry(const NewObject& object, std::span<const std::byte> record, const Allocation& memory,
                     const Sender& writer);
  State state_for_writer(uint64_t id, const Sender& writer) const;
  void deliver(uint64_t id, const Sender& taker);

  Registry& registry_;
  Placements& placements_;
  Ledger& ledger_;
  Lifetime& lifetime_;
  Space& space_;
  const LeaseTables& tables_;
  const Clock& clock_;
  KeyRules keys_{registry_, lifetime_};
};

}  // namespace shmt
