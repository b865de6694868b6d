// One process's membership of a queue. Thread-safe.
#pragma once

#include "libshm/client/client.hpp"
#include "libshm/queue/turn.hpp"

namespace shmt {

// 0 stands for the queue's own.
struct QueueSettings {
  uint64_t capacity;
  uint32_t max_deliveries;
};

// The queue of that name, which is created if there is none. Throws AlreadyExists if its settings differ.
std::shared_ptr<const Held> open_queue(Client& client, std::string_view name, const QueueSettings& settings,
                                       const Wait& wait);

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(std::shared_ptr<const Held> held);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  void put(const Contents& contents, std::span<const shmt_tensor> sources, void* cuda_stream,
           uint64_t timeout_ns);
  // Its memory is a Delivery.
  std::shared_ptr<const Held> get(uint64_t timeout_ns);
  QueueStats stats();

  // Throws once the queue has ended, and does the chores that are due. Returns this member's number.
  uint16_t attend();
  const Held& held() const { return *held_; }
  const QueueView& view() const { return view_; }
  const QueueBlocks& blocks() const { return blocks_; }
  // In the read-only mapping.
  std::byte* object() const;

 private:
  uint16_t member();
  Run await_room(uint32_t count, uint64_t timeout_ns);
  std::shared_ptr<const Held> try_get(uint16_t me);

  std::shared_ptr<const Held> held_;
  Mapping control_;  // a consumer can write no message
  QueueView view_;
  QueueBlocks blocks_{view_};
  ParkedTurn parked_turn_;
  std::atomic<uint64_t> member_ = 0;  // the fork depth << 16, plus the number
};

}  // namespace shmt
