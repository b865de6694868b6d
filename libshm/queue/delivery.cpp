#include "libshm/queue/delivery.hpp"

#include <cstring>

#include "libshm/base/user_text.hpp"

namespace shmt {

Delivery::Delivery(std::shared_ptr<Queue> queue, const Run& run, uint64_t forks)
    : PoolObject(queue->held().session(), 0, 0), queue_(std::move(queue)), claimed_(run), forks_(forks) {}

Delivery::~Delivery() {
  if (!acknowledged_) give_back();
  if (!acknowledged_ || !is_own()) return;
  Run run = claimed_;
  run.word.state = BlockState::kAcknowledged;
  if (run.word.deliveries == 1 && forks_ == fork_count()) {
    queue_->blocks().free(run);
  } else {
    queue_->blocks().linger(run);
  }
}

const Delivery& Delivery::of(const Held& held) {
  const auto* delivery = dynamic_cast<const Delivery*>(held.memory.get());
  if (delivery == nullptr)
    fail(SHMT_INVALID_ARGUMENT, "object {} is not a queue's message", quote(held.key()));
  return *delivery;
}

RecordView Delivery::read_record() {
  const uint64_t offset = queue_->view().offset_of(claimed_.block);
  const uint64_t room = queue_->held().entry.bytes - offset;
  const std::byte* const start = queue_->object() + offset;
  MessageHeader header{};
  std::memcpy(&header, start, sizeof header);
  const uint64_t data_at = round_up(sizeof header + std::min(header.record_bytes, room), kTensorAlignment);
  if (data_at > room || header.data_bytes > room - data_at)
    fail(SHMT_UNSUPPORTED, "a message in queue {} has been overwritten", quote(queue_->held().key()));
  record_.assign(start + sizeof header, start + sizeof header + header.record_bytes);
  locate(queue_->held().entry.offset + offset + data_at, header.data_bytes);
  return {record_, header.data_bytes};
}

void Delivery::acknowledge() const {
  if (!is_own()) fail(SHMT_INVALID_ARGUMENT, "the message is the parent process's to acknowledge");
  Run run = claimed_;
  if (queue_->blocks().acknowledge(run)) acknowledged_ = true;
  run.word.state = BlockState::kAcknowledged;
  if (queue_->view().words[run.block].load() != run.word)
    fail(SHMT_ABORTED, "the message has gone back to its queue");
}

void Delivery::give_back() const noexcept {
  if (is_own()) queue_->blocks().give_back(claimed_, claimed_.word.who);
}

}  // namespace shmt
