// Queues and their messages. Both are cheap to copy.
#pragma once

#include <shmtensor/writing.hpp>

namespace shmtensor {

// A setting of 0 stands for the queue's own. A new queue has 64 MiB, and no limit on deliveries.
struct QueueOptions {
  uint64_t capacity = 0;
  uint32_t max_deliveries = 0;
  double timeout = 0;  // for the pool to have the room
};

struct MessageOptions {
  std::string meta{};
  double timeout = kForever;
  void* cuda_stream = nullptr;
  std::string nesting{};
};

// Delivered again, unless it was acknowledged, when it and its tensors have gone.
class Message : public Object {
 public:
  explicit Message(shmt_object* owned) : Object(owned) {}

  void ack() const { detail::check(shmt_message_ack(handle())); }
  void give_back() const { detail::check(shmt_message_give_back(handle())); }
  uint32_t deliveries() const { return detail::output_of<uint32_t>(shmt_message_deliveries, handle()); }
};

class Queue {
 public:
  explicit Queue(shmt_queue* owned) : queue_(owned, shmt_queue_release) {}

  void put(const std::vector<TensorSpec>& tensors, const MessageOptions& options = {}) const {
    shmt_put_options plain{};
    plain.struct_size = sizeof plain;
    plain.meta = detail::c_text(options.meta);
    plain.timeout = options.timeout;
    plain.cuda_stream = options.cuda_stream;
    plain.nesting = detail::c_text(options.nesting);
    detail::check(shmt_queue_put(handle(), detail::to_c(tensors).data(), tensors.size(), &plain));
  }

  Message get(double timeout = kForever) const {
    return Message(detail::output_of<shmt_object*>(shmt_queue_get, handle(), timeout));
  }

  shmt_queue_figures stats() const {
    shmt_queue_figures figures{};
    figures.struct_size = sizeof figures;
    detail::check(shmt_queue_stats(handle(), &figures));
    return figures;
  }

  shmt_queue* handle() const { return queue_.get(); }

 private:
  std::shared_ptr<shmt_queue> queue_;
};

}  // namespace shmtensor
