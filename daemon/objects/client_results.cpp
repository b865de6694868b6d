#include "daemon/objects/client_results.hpp"

#include <sys/mman.h>

#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// A disk that hangs must not hold the pool's memory, so it is written from a copy.
UniqueFd copy_of_pool(int pool, uint64_t offset, uint64_t bytes) {
  UniqueFd copy(memfd_create("shmtensor-result", MFD_CLOEXEC));
  if (!copy) fail_errno("cannot make a buffer");
  std::string piece(std::min(bytes, 256 * kKiB), '\0');
  for (uint64_t done = 0; done < bytes; done += piece.size()) {
    piece.resize(std::min<uint64_t>(piece.size(), bytes - done));
    if (read_at(pool, std::as_writable_bytes(std::span(piece)), offset + done) != piece.size())
      fail(SHMT_UNAVAILABLE, "the pool has been cut short");
    write_at(copy.get(), piece, done);
  }
  return copy;
}

}  // namespace

void ClientResults::save(uint64_t connection, const SaveRequest& request, const Sender& sender) {
  const Registry& registry = store_.registry();
  if (disk_ == nullptr || registry.state(request.id) != State::kSealed)
    return connections_.reply(connection, {});
  const Entry& object = registry.entry(request.id);
  const RecordView record = registry.record(object);
  check_key_fits_rule(record.key(), KeyRule::kMayReplace, sender);
  sender.check_may_change(registry, request.id);
  if (object.kind != Kind::kTensors || object.placement != Placement::kPool)
    fail(SHMT_INVALID_ARGUMENT, "only tensors in the pool can be kept on the disk");

  DiskEntry entry;
  entry.client_key = record.key();
  entry.description = {std::string(record.meta()), record.specs(), std::string(record.note())};
  const auto result = std::make_shared<const FinishedResult>(record.specs());
  const auto copy = std::make_shared<UniqueFd>();
  copying_.post([copy, pool = instance_.pool(), offset = object.offset,
                 bytes = result->layout().bytes] { *copy = copy_of_pool(pool, offset, bytes); },
                [this, connection, entry, result, copy, id = request.id](const std::exception_ptr& failure) {
                  connections_.attempt(connection, [&] {
                    // If it has ended meanwhile, the copy may have another object's bytes.
                    if (!failure && store_.registry().state(id) == State::kSealed)
                      disk_->write(entry, result, copy);
                    connections_.reply(connection, {});
                  });
                });
}

void ClientResults::load(uint64_t connection, const LoadRequest& request, const Sender& sender) {
  check_key_fits_rule(request.key, KeyRule::kMayReplace, sender);
  if (disk_ == nullptr || disk_->is_hung()) return connections_.reply(connection, {});
  disk_->find_of_client(request.key, [this, connection, sender](const DiskEntry& entry) {
    if (!entry.description || !connections_.is_open(connection)) return connections_.reply(connection, {});
    sweeper_.admit({.number = connection,
                    .budget = kHostBudget,
                    .deadline_ns = now_ns(),
                    .attempt = std::bind_front(&ClientResults::read, this, connection, entry, sender),
                    .refuse = [this, connection](const auto&) { connections_.reply(connection, {}); }});
  });
}

void ClientResults::read(uint64_t connection, const DiskEntry& entry, const Sender& sender, Turn turn) {
  const auto& [meta, tensors, nesting] = entry.description.value();
  NewObject object{.key = entry.client_key, .rule = KeyRule::kMayReplace, .evictable = true};
  object.contents = {tensors, meta, nesting};
  const Sender daemon = Sender::daemon_for(sender.uid);
  const uint64_t id = store_.reservations().reserve(object, {}, daemon, turn);
  store_.reservations().fill_and_publish(id, object.rule, daemon, disk_->fill_from(entry),
                                         [this, connection, sender, id](const std::exception_ptr& failure) {
                                           if (!failure) store_.shield(id, sender.table, sender.ticket);
                                           connections_.reply(connection, {});
                                         });
}

}  // namespace shmt
