#include "tools/ls/inventory.hpp"

#include <filesystem>
#include <shmtensor/error.hpp>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/lease_scan.hpp"
#include "libshm/format/names.hpp"
#include "libshm/format/segment.hpp"
#include "libshm/process/wait.hpp"
#include "libshm/session/channel.hpp"

namespace shmt {
namespace {

// Has the daemon bring the registry up to date. This also starts a service that has only its socket so far.
DaemonState sweep(const std::string& socket, uint64_t instance, uint64_t daemon_timeout_ns) {
  SilenceTimer silence(daemon_timeout_ns);
  const FrameHeader header{.code = static_cast<uint16_t>(Op::kSweep), .instance = instance};
  try {
    const ReceivedReply reply =
        Channel(socket).exchange(encode_frame(header, SweepRequest{}), -1, Channel::IfAbsent::kFail, [&] {
          if (const uint64_t slice = silence.slice()) return slice;
          fail(SHMT_UNAVAILABLE, "no answer");
        });
    return reply.header.code == SHMT_UNAVAILABLE ? DaemonState::kDown : DaemonState::kRunning;
  } catch (const Error& error) {
    if (error.status() == SHMT_UNSUPPORTED) return DaemonState::kRunning;  // but it is of another release
    if (error.status() != SHMT_UNAVAILABLE) throw;
    return DaemonState::kUnresponsive;
  }
}

std::optional<SegmentNames> linked_names(const std::string& socket) {
  std::error_code absent;
  const auto target = std::filesystem::read_symlink(registry_link_path(socket), absent);
  if (!std::filesystem::exists(target, absent)) return std::nullopt;
  return SegmentNames::of_registry(target.filename().native());
}

std::optional<QueueStats> queue_stats_of(const Snapshot& entry, const SegmentNames& names) {
  if (entry.kind != Kind::kQueue || entry.state != State::kSealed) return std::nullopt;
  try {
    const Mapping object(open_segment(names.pool(), Access::kRead).get(), Access::kRead, 0,
                         entry.offset + entry.bytes);
    std::byte* const start = object.data() + entry.offset;
    return QueueView(start, entry.record()).stats(start);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<TensorSpec> tensors_of(const Snapshot& entry, const SegmentNames& names) {
  if (entry.kind == Kind::kQueue) return {};
  std::vector<TensorSpec> tensors;
  uint64_t rows = entry.rows;
  try {
    tensors = entry.record().specs();
    if (entry.state == State::kOpen)
      rows = read_word(open_segment(names.pool(), Access::kRead).get(), entry.offset);
  } catch (const Error&) {
    return {};
  }
  if (entry.kind == Kind::kStream && !tensors.empty() && !tensors[0].shape.empty()) {
    const auto most = static_cast<uint64_t>(tensors[0].shape[0]);
    tensors[0].shape[0] = static_cast<int64_t>(std::min(rows & ~StreamControl::kEnded, most));
  }
  return tensors;
}

std::vector<Row> read_rows(const RegistryView& registry, const SegmentNames& names,
                           const Selection& selection) {
  const InstanceLeases leases = read_leases(names);
  const double now = to_seconds(now_ns());
  std::vector<Row> rows;
  for (uint32_t slot = 0; slot < registry.entries_used(); ++slot) {
    auto entry = registry.snapshot(slot);
    if (!entry || !entry->record().key().starts_with(selection.prefix)) continue;
    const bool sealed = entry->state == State::kSealed;
    const bool is_listed = is_published(entry->state) && !entry->is_claimed &&
                           !entry->record().key().starts_with(kReceiptPrefix);
    if (!is_listed && !selection.unsealed_too) continue;

    Row row{{}, tensors_of(*entry, names), {}, std::max(0.0, now - to_seconds(entry->created_ns)), {}};
    if (sealed && entry->expires_ns != 0)
      (entry->expires_to_evictable ? row.evictable_in : row.expires_in) =
          std::max(0.0, to_seconds(entry->expires_ns) - now);
    for (const uint64_t value : {entry->id, entry->writer_ticket, withdrawn(entry->writer_ticket)}) {
      for (const auto& held : leases.scan.holders(value)) row.holders.push_back(leases.owners.at(held.table));
    }
    row.queue = queue_stats_of(*entry, names);
    row.entry = std::move(*entry);
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

const char* name_of(DaemonState state) {
  return std::array{"running", "unresponsive", "down"}[static_cast<size_t>(state)];
}

Inventory take_inventory(const std::string& socket, const Selection& selection) {
  auto names = linked_names(socket);
  if (!names) {
    sweep(socket, 0, 10 * kSecond);
    names = linked_names(socket);
  }
  if (!names) {
    throw shmtensor::Unavailable(
        text("no daemon has objects at {} (start shmtensord, or give --socket)", quote(socket)));
  }
  const UniqueFd segment = open_segment(names->registry(), Access::kRead);
  const Mapping mapping(segment.get(), Access::kRead, 0, file_size(segment.get()));
  const RegistryView registry({mapping.data(), mapping.size()});

  Inventory inventory{
      socket,
      is_locked(segment.get()) ? sweep(socket, registry.header().instance, kSecond) : DaemonState::kDown,
      {},
      {}};
  for (size_t i = 0; i < kCounters.size(); ++i) inventory.counters[i] = registry.counters[i];
  if (selection.any) inventory.rows = read_rows(registry, *names, selection);
  return inventory;
}

}  // namespace shmt
