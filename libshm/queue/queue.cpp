#include "libshm/queue/queue.hpp"

#include <unistd.h>

#include <cstring>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/draft.hpp"
#include "libshm/format/meta.hpp"
#include "libshm/queue/delivery.hpp"
#include "libshm/queue/repair.hpp"

namespace shmt {
namespace {

constexpr uint64_t kDefaultQueueCapacity = 64 * kMiB;
constexpr uint64_t kRepairInterval = 50 * kMillisecond;

void create_queue(Client& client, std::string_view name, const QueueSettings& settings, uint64_t wait_ns) {
  const uint64_t capacity = settings.capacity != 0 ? settings.capacity : kDefaultQueueCapacity;
  const NewObject queue{
      .key = std::string(name), .kind = Kind::kQueue, .contents = {queue_tensors(capacity)}};
  Draft draft(client.session(), {queue, {}, wait_ns});
  for (size_t part = 0; part < 3; ++part) std::memset(draft.tensor(part).data, 0, draft.tensor(part).nbytes);
  static_cast<QueueControl*>(draft.tensor(0).data)->max_deliveries = settings.max_deliveries;
  draft.seal();
}

uint64_t offset_in_page(const Entry& entry) { return entry.offset % static_cast<uint64_t>(getpagesize()); }

Mapping map_control(const Held& queue) {
  const uint64_t before = offset_in_page(queue.entry);
  return {queue.session().pool_segment()->get(), Access::kWrite, queue.entry.offset - before,
          before + queue.record.tensor(queue.record.tensor_count() - 1).offset};
}

void check_settings(const Held& queue, const QueueSettings& given) {
  const QueueView view(queue.session().readable_pool().at(queue.entry.offset, queue.entry.bytes),
                       queue.record);
  const auto refuse = [&](const std::string& own, const std::string& other) {
    fail(SHMT_ALREADY_EXISTS,
         "queue {} exists with {}, not {} (give no settings to use its own, or remove it)",
         quote(queue.key()), own, other);
  };
  if (given.capacity != 0 &&
      queue_tensors(given.capacity).back().shape != queue.record.specs().back().shape) {
    const bool look_alike = human_bytes(view.capacity()) == human_bytes(given.capacity);
    const auto size = [&](uint64_t bytes) {
      return look_alike ? text("{} bytes", bytes) : human_bytes(bytes);
    };
    refuse("a capacity of " + size(view.capacity()), size(given.capacity));
  }
  const uint32_t limit = view.control.max_deliveries;
  if (given.max_deliveries != 0 && given.max_deliveries != limit) {
    refuse(limit == 0 ? "no limit on deliveries" : text("max_deliveries={}", limit),
           text("max_deliveries={}", given.max_deliveries));
  }
}

// False if the time is up. A wake that goes to a stopped or dying process is made up for by the next slice.
bool sleep_on(QueueSignal& signal, uint32_t seen, Wait& wait, uint64_t most_ns = kForever) {
  const uint64_t slice = wait.slice();
  if (slice == 0) return false;
  ++signal.sleepers;
  futex_wait(signal.word, seen, std::min(slice, most_ns));
  --signal.sleepers;
  return true;
}

}  // namespace

std::shared_ptr<const Held> open_queue(Client& client, std::string_view name, const QueueSettings& settings,
                                       const Wait& wait) {
  check_key(name);
  if (settings.capacity > kMaxObjectBytes / 2)
    fail(SHMT_INVALID_ARGUMENT, "a queue's capacity is up to {}", human_bytes(kMaxObjectBytes / 2));
  if (settings.max_deliveries > kMaxDeliveries)
    fail(SHMT_INVALID_ARGUMENT, "max_deliveries is {}; the limit is {}", settings.max_deliveries,
         kMaxDeliveries);
  // Another process that is creating it is waited for as the daemon is.
  Wait creator(wait.timeout_ns() != 0 ? wait.left_ns() + CallTimeout::kAnswerTime / 2
                                      : kDefaultDaemonTimeout);
  while (creator.slice() > 0) {
    const auto entry = client.session()->registry().find(name);
    if (entry && entry->kind != Kind::kQueue)
      fail(SHMT_ALREADY_EXISTS, "{} is an object, not a queue", quote(name));
    std::shared_ptr<const Held> queue;
    try {
      if (!entry) create_queue(client, name, settings, wait.left_ns());
      Wait glance(kRepairInterval);
      queue = client.get(name, glance, Client::Accept::kQueue);
    } catch (const Error& error) {
      // Somebody else is creating it, or has died doing so.
      const shmt_status status = error.status();
      if (status != SHMT_ALREADY_EXISTS && status != SHMT_TIMEOUT && status != SHMT_ABORTED) throw;
      continue;
    }
    check_settings(*queue, settings);
    return queue;
  }
  fail(SHMT_TIMEOUT, "another process is still creating queue {} (is it stopped?)", quote(name));
}

Queue::Queue(std::shared_ptr<const Held> held)
    : held_(std::move(held)),
      control_(map_control(*held_)),
      view_(control_.data() + offset_in_page(held_->entry), held_->record) {
  attend();
}

Queue::~Queue() {
  const uint64_t joined = member_;
  if (joined != 0 && joined >> 16 == fork_depth()) view_.control.members[(joined & 0xffff) - 1] = 0;
}

std::byte* Queue::object() const {
  return held_->session().readable_pool().at(held_->entry.offset, held_->entry.bytes);
}

// The child of a fork joins anew, under its own lease table.
uint16_t Queue::member() {
  const auto is_current = [](uint64_t joined) { return joined != 0 && joined >> 16 == fork_depth(); };
  if (const uint64_t joined = member_; is_current(joined)) return joined & 0xffff;
  const std::lock_guard lock(process_mutex());
  QueueControl& control = view_.control;
  for (uint32_t slot = 0; !is_current(member_); ++slot) {
    if (slot == kMaxQueueMembers)
      fail(SHMT_FULL, "queue {} is open {} times, which is the limit", quote(held_->key()), kMaxQueueMembers);
    uint32_t used = control.members_used;
    while (used <= slot && !control.members_used.compare_exchange_weak(used, slot + 1)) continue;
    uint64_t vacant = 0;
    if (control.members[slot].compare_exchange_strong(vacant, held_->session().table_number()))
      member_ = fork_depth() << 16 | (slot + 1);
  }
  return member_ & 0xffff;
}

uint16_t Queue::attend() {
  Session& session = held_->session();
  session.throw_if_orphaned();
  session.throw_if_ended();
  if (held_->entry.tag.load().state() != State::kSealed)
    fail(SHMT_ABORTED, "queue {} has been removed", quote(held_->key()));
  const uint16_t me = member();
  const uint64_t now = now_ns();
  if (take_if_due(view_.control.next_repair_ns, now, kRepairInterval)) {
    repair_queue(*held_, view_, blocks_, me);
    end_lapsed_saving(view_, blocks_);
  }
  blocks_.resume_due(me, now);
  return me;
}

Run Queue::await_room(uint32_t count, uint64_t timeout_ns) {
  std::unique_ptr<RoomTurn> turn = parked_turn_.resume(count);
  for (Wait wait(timeout_ns);;) {
    const uint16_t me = attend();
    const uint32_t seen = view_.control.departures.word;
    const bool is_behind = turn ? turn->is_behind_another() : is_room_saved(view_);
    if (const auto run = is_behind ? std::nullopt : blocks_.allocate(count, me)) return *run;
    if (!turn && timeout_ns != 0) turn = std::make_unique<RoomTurn>(view_, blocks_, count);
    if (turn) turn->go_on_waiting();
    if (sleep_on(view_.control.departures, seen, wait)) continue;
    if (turn) parked_turn_.park(std::move(turn));
    const QueueStats now = stats();
    fail(SHMT_FULL,
         "queue {} has no room for {}: {} messages wait, and {} are claimed{}{} (consume some, or wait "
         "longer)",
         quote(held_->key()), human_bytes(count * view_.block_bytes), now.depth, now.claimed,
         now.failing > 0
             ? text("; {} of them keep failing, and stay until they are acknowledged", now.failing)
             : "",
         is_behind ? "; the room that comes free is saved for an earlier put" : "");
  }
}

void Queue::put(const Contents& contents, std::span<const shmt_tensor> sources, void* cuda_stream,
                uint64_t timeout_ns) {
  Session& session = held_->session();
  session.throw_if_orphaned();
  const ObjectLayout layout = lay_out(contents.tensors, Kind::kTensors);
  const auto record = encode_record(held_->record.key(), contents.tensors, layout,
                                    checked_meta(contents.meta), checked_nesting(contents.nesting));
  const uint64_t data_at = round_up(sizeof(MessageHeader) + record.size(), kTensorAlignment);
  const uint64_t count = round_up(data_at + layout.bytes, view_.block_bytes) / view_.block_bytes;
  if (count > view_.words.size()) {
    fail(SHMT_INVALID_ARGUMENT, "a message of {} is larger than queue {}, which has {}",
         human_bytes(data_at + layout.bytes), quote(held_->key()),
         human_bytes(view_.words.size() * view_.block_bytes));
  }

  const Run run = await_room(static_cast<uint32_t>(count), timeout_ns);
  try {
    const uint64_t offset = held_->entry.offset + view_.offset_of(run.block);
    std::byte* const start = session.writable_pool().at(offset, data_at + layout.bytes);
    const MessageHeader header{now_ns(), layout.bytes, record.size()};
    std::memcpy(start, &header, sizeof header);
    std::memcpy(start + sizeof header, record.data(), record.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      const uint64_t at = data_at + layout.offsets[i];
      if (sources[i].nbytes > 0)
        write_to_pool(session, offset + at,
                      {sources[i].data, sources[i].nbytes, sources[i].on_device != 0, cuda_stream});
    }
  } catch (...) {
    blocks_.free(run);
    throw;
  }
  blocks_.offer(run, run.word.who);
}

std::shared_ptr<const Held> Queue::try_get(uint16_t me) {
  while (auto oldest = blocks_.peek()) {
    auto& [place, run] = *oldest;
    const uint64_t forks = fork_count();
    Lease mark(held_->lease.shared_session(), message_mark(held_->id(), run.word.serial));
    if (!blocks_.claim(place, run, me)) continue;
    auto delivery = std::make_unique<Delivery>(shared_from_this(), run, forks);
    const RecordView record = delivery->read_record();
    return std::make_shared<Held>(std::move(mark), held_->entry, record, std::move(delivery));
  }
  return nullptr;
}

std::shared_ptr<const Held> Queue::get(uint64_t timeout_ns) {
  for (Wait wait(timeout_ns);;) {
    const uint16_t me = attend();
    const uint32_t seen = view_.control.arrivals.word;
    if (auto message = try_get(me)) return message;
    const uint64_t now = now_ns(), resume_ns = std::max(view_.control.next_resume_ns.load(), now + 1);
    if (!sleep_on(view_.control.arrivals, seen, wait, resume_ns - now))
      fail(SHMT_TIMEOUT, "queue {} had no message within {} s", quote(held_->key()), to_seconds(timeout_ns));
  }
}

QueueStats Queue::stats() {
  attend();
  return view_.stats(object());
}

}  // namespace shmt
