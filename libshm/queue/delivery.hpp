// A consumer's claim on a message, and the way to its bytes.
#pragma once

#include "libshm/queue/queue.hpp"

namespace shmt {

class Delivery : public PoolObject {
 public:
  // `forks` is the fork_count() from before the message's mark was leased.
  Delivery(std::shared_ptr<Queue> queue, const Run& run, uint64_t forks);

  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;
  // Frees the message's room, if it is over and nobody else reads it.
  ~Delivery() override;

  // Releases the mark at once, so that the destructor does not find it.
  void keep_while_busy(Lease& mark) const noexcept override { const Lease released = std::move(mark); }

  // Throws InvalidArgument unless the object is a message.
  static const Delivery& of(const Held& held);

  // Of a private copy, since any member can write the queue. Throws Unsupported if it is damaged.
  RecordView read_record();
  uint32_t deliveries() const { return claimed_.word.deliveries; }

  // The bytes stay valid after either. Only the first of them counts, and only in the process that got it.
  void acknowledge() const;
  void give_back() const noexcept;

 private:
  // The word cannot tell: once the count has saturated, a later claim by this member has the same one.
  enum class Stage { kClaimed, kAcknowledged, kGivenBack };
  bool is_own() const { return fork_depth_ == fork_depth(); }

  std::shared_ptr<Queue> queue_;
  Run claimed_;
  uint64_t forks_;
  uint64_t fork_depth_ = fork_depth();
  std::vector<std::byte> record_;
  mutable std::atomic<Stage> stage_ = Stage::kClaimed;
};

}  // namespace shmt
