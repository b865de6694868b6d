// The C ABI's queues and watchers.
#include "libshm/api/c_handles.hpp"
#include "libshm/queue/delivery.hpp"
#include "libshm/watch/watches.hpp"

using namespace shmt;

struct shmt_queue {
  std::shared_ptr<Queue> queue;
};

struct shmt_watcher : Watcher {};

shmt_status shmt_queue_open(shmt_client* client, const char* name, const shmt_queue_options* options,
                            shmt_queue** queue) {
  return guarded(queue, [&] {
    const shmt_queue_options whole = grown(options);
    const QueueSettings settings{whole.capacity, whole.max_deliveries};
    const CallTimeout wait(whole.timeout);
    return new shmt_queue{
        std::make_shared<Queue>(open_queue(*REQUIRED(client), REQUIRED(name), settings, wait))};
  });
}

void shmt_queue_release(shmt_queue* queue) { delete queue; }

shmt_status shmt_queue_put(shmt_queue* queue, const shmt_tensor* tensors, size_t count,
                           const shmt_put_options* options) {
  return guarded([&] {
    const shmt_put_options whole = grown(options);
    const Contents contents = checked_contents({tensors, count}, whole);
    check_sources(contents, {tensors, count});
    REQUIRED(queue)->queue->put(contents, {tensors, count}, whole.cuda_stream,
                                checked_ns(whole.timeout, "timeout"));
  });
}

shmt_status shmt_queue_get(shmt_queue* queue, double timeout, shmt_object** message) {
  return guarded(message, [&] {
    return new shmt_object(Object(REQUIRED(queue)->queue->get(checked_ns(timeout, "timeout"))));
  });
}

shmt_status shmt_queue_stats(shmt_queue* queue, shmt_queue_figures* figures) {
  return guarded([&] {
    const size_t size = grown(REQUIRED(figures)).struct_size;
    const QueueStats stats = REQUIRED(queue)->queue->stats();
    const uint64_t now = now_ns();
    const shmt_queue_figures whole{size,
                                   stats.depth,
                                   stats.claimed,
                                   stats.dropped,
                                   to_seconds(now - std::min(now, stats.oldest_put_ns.value_or(now))),
                                   stats.failing};
    std::memcpy(figures, &whole, std::min(size, sizeof whole));
  });
}

shmt_status shmt_message_ack(shmt_object* message) {
  return guarded([&] { Delivery::of(REQUIRED(message)->held()).acknowledge(); });
}

shmt_status shmt_message_give_back(shmt_object* message) {
  return guarded([&] { Delivery::of(REQUIRED(message)->held()).give_back(); });
}

shmt_status shmt_message_deliveries(const shmt_object* message, uint32_t* deliveries) {
  return guarded(deliveries, [&] { return Delivery::of(REQUIRED(message)->held()).deliveries(); });
}

shmt_status shmt_watcher_create(shmt_watcher** watcher) {
  return guarded(watcher, [] { return new shmt_watcher; });
}

void shmt_watcher_release(shmt_watcher* watcher) { delete watcher; }
int shmt_watcher_fd(const shmt_watcher* watcher) { return watcher->fd(); }

int shmt_watcher_next(shmt_watcher* watcher, shmt_event* event) {
  const auto next = watcher->next_event();
  if (next) *event = *next;
  return next ? 1 : 0;
}

void shmt_watcher_cancel(shmt_watcher* watcher, uint64_t watch) { watcher->cancel(watch); }

shmt_status shmt_watch_key(shmt_watcher* watcher, shmt_client* client, const char* key, int streams_too,
                           uint64_t* watch) {
  return guarded(watch, [&] {
    const auto accept = streams_too != 0 ? Client::Accept::kSealedOrOpen : Client::Accept::kSealed;
    return REQUIRED(watcher)->add(watch_key(REQUIRED(client)->session(), REQUIRED(key), accept));
  });
}

shmt_status shmt_watch_rows(shmt_watcher* watcher, const shmt_follower* follower, uint64_t* watch) {
  return guarded(watch, [&] { return REQUIRED(watcher)->add(watch_rows(*REQUIRED(follower))); });
}

shmt_status shmt_watch_messages(shmt_watcher* watcher, shmt_queue* queue, uint64_t* watch) {
  return guarded(watch, [&] { return REQUIRED(watcher)->add(watch_messages(REQUIRED(queue)->queue)); });
}

shmt_status shmt_watch_room(shmt_watcher* watcher, shmt_queue* queue, uint64_t* watch) {
  return guarded(watch, [&] { return REQUIRED(watcher)->add(watch_room(REQUIRED(queue)->queue)); });
}
