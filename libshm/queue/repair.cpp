#include "libshm/queue/repair.hpp"

#include <map>

#include "libshm/base/system.hpp"
#include "libshm/format/lease_scan.hpp"

namespace shmt {
namespace {

bool has_died(const Session& session, uint64_t table) {
  if (table == session.table_number()) return false;
  try {
    return !is_locked(open_segment(session.names().lease_table(table), Access::kRead).get());
  } catch (const Error& error) {
    return error.status() == SHMT_NOT_FOUND;
  }
}

// Their lease tables, by the number that stands for them in a word.
std::map<uint16_t, uint64_t> dead_members(const Session& session, const QueueControl& control) {
  std::map<uint16_t, uint64_t> dead;
  for (uint32_t slot = 0; slot < std::min(control.members_used.load(), kMaxQueueMembers); ++slot) {
    const uint64_t table = control.members[slot];
    if (table != 0 && has_died(session, table)) dead.emplace(slot + 1, table);
  }
  return dead;
}

void take_next_step(const QueueBlocks& blocks, const Run& run, uint16_t me) {
  switch (run.word.state) {
    case BlockState::kWriting:
      return blocks.free(run);
    case BlockState::kReady:
      return blocks.offer(run, me);
    case BlockState::kClaimed:
      return blocks.give_back(run, me);
    case BlockState::kAcknowledged:
      return blocks.linger(run);  // a child may have its views
    case BlockState::kDropping:
      return blocks.count_drop(run);
    default:
      return;
  }
}

}  // namespace

void free_unread(const Held& queue, const QueueView& view, const QueueBlocks& blocks) {
  std::vector<Run> lingering;
  for (uint32_t block = 0; block < view.words.size(); ++block) {
    if (const BlockWord word = view.words[block]; word.state == BlockState::kLingering)
      lingering.push_back({block, word});
  }
  if (lingering.empty()) return;
  view.control.needs_repair = 1;  // until a repair finds none
  const InstanceLeases leases = read_leases(queue.session().names());
  queue.session().notice_deletion();  // then no table is left to show a reader
  if (queue.session().ended()) return;
  for (const Run& run : lingering) {
    if (leases.is_complete && !leases.scan.holds(message_mark(queue.id(), run.word.serial))) blocks.free(run);
  }
}

void repair_queue(const Held& queue, const QueueView& view, const QueueBlocks& blocks, uint16_t me) {
  QueueControl& control = view.control;
  const auto dead = dead_members(queue.session(), control);
  if (dead.empty() && control.needs_repair == 0) return;
  // Where the segments have been deleted, a missing table is no sign of a death.
  queue.session().notice_deletion();
  if (queue.session().ended()) return;

  control.needs_repair = 0;
  for (uint32_t block = 0; block < view.words.size(); ++block) {
    const BlockWord word = view.words[block];
    if (word.state <= BlockState::kPart || word.state == BlockState::kPaused) continue;
    // The slot is read after the word: another repair may have finished, and a new member taken it.
    const auto member = dead.find(word.who);
    if (word.who == kNobody || (member != dead.end() && control.members[word.who - 1] == member->second))
      take_next_step(blocks, {block, word}, me);
  }
  free_unread(queue, view, blocks);
  for (auto [who, table] : dead) control.members[who - 1].compare_exchange_strong(table, 0);
}

}  // namespace shmt
