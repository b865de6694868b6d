// The stand-in's streams and events, and the work that goes through them.
#include <cstring>

#include "tests/cuda/stand_in_state.hpp"

using namespace stand_in;

namespace {

// Calls again, without the lock in between, for as long as a test holds what it waits for.
Result until_ready(const auto& wait) {
  Result result = wait();
  for (; result == kErrorNotReady; result = wait()) usleep(200);
  return result;
}

bool may_use(const Context& context, Address address, int access) {
  const Block* block = process.block_at(address);
  if (block == nullptr || !block->access) return true;
  const auto rule = block->access->find(process.ordinal_of(context));
  return rule != block->access->end() && (rule->second & access) == access;
}

bool is_reached_directly(const Context& context, Address address) {
  const Block* block = process.block_at(address);
  if (block == nullptr || block->context == &context) return true;
  return block->access ? may_use(context, address, kReadAccess) : context.reaches_peer;
}

Result queue_copy(Stream& queue, Address to, const Context& to_context, Address from,
                  const Context& from_context, size_t bytes) {
  if (bytes == 0) return kSuccess;
  if (!process.is_whole(to, bytes) || !process.is_whole(from, bytes)) return kErrorInvalidValue;
  if (!may_use(to_context, to, kReadWriteAccess) || !may_use(from_context, from, kReadAccess))
    return kErrorInvalidValue;
  process.counters.locked_bytes_copied += process.locked_part(to, bytes) + process.locked_part(from, bytes);
  queue.work.emplace_back([=] { std::memmove(process.content_at(to), process.content_at(from), bytes); });
  return kSuccess;
}

Result on_event(void* handle, const auto& call) {
  return in_context([&](Context&) {
    const auto found = process.events.find(reinterpret_cast<uintptr_t>(handle));
    if (found == process.events.end()) undefined("an event is used that does not exist");
    return call(found->second);
  });
}

}  // namespace

extern "C" {

Result cuCtxSynchronize() {
  return until_ready([] {
    return in_context([](Context& context) {
      if (process.forbids_device_waits) undefined("the test forbids a wait for the whole device");
      Result result = kSuccess;
      const auto wait = [&](Stream& stream) {
        if (stream.context == &context && !stream.drain()) result = kErrorNotReady;
      };
      for (auto& [number, stream] : process.streams) wait(stream);
      for (auto& [owner, stream] : process.default_streams) wait(stream);
      return result;
    });
  });
}

Result cuStreamCreate(void** stream, unsigned flags) {
  return in_context([&](Context& context) {
    if (flags != kNonBlockingStream) undefined("only non-blocking streams are modelled");
    process.streams[process.next_handle].context = &context;
    *stream = reinterpret_cast<void*>(process.next_handle++);
    return kSuccess;
  });
}

Result cuStreamSynchronize(void* stream) {
  return until_ready([&] {
    return on_stream(stream, [](Stream& queue) { return queue.drain() ? kSuccess : kErrorNotReady; });
  });
}

Result cuStreamDestroy_v2(void* stream) {
  cuStreamSynchronize(stream);
  return started([&] {
    return process.streams.erase(reinterpret_cast<uintptr_t>(stream)) == 1 ? kSuccess : kErrorInvalidHandle;
  });
}

Result cuEventCreate(void** event, unsigned flags) {
  return in_context([&](Context& context) {
    if (flags != kEventWithoutTiming) undefined("only events without timing are modelled");
    process.events[process.next_handle] = std::make_shared<Event>(Event{&context});
    ++process.counters.events;
    *event = reinterpret_cast<void*>(process.next_handle++);
    return kSuccess;
  });
}

Result cuEventRecord(void* event, void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    const std::shared_ptr<Event> marked = process.events.at(reinterpret_cast<uintptr_t>(event));
    if (marked->context != queue.context) return kErrorInvalidHandle;
    marked->stream = &queue;
    queue.work.emplace_back([marked] { marked->stream = nullptr; });
    return kSuccess;
  });
}

Result cuEventQuery(void* event) {
  return on_event(event, [](const std::shared_ptr<Event>& marked) {
    return marked->stream == nullptr || marked->stream->drain() ? kSuccess : kErrorNotReady;
  });
}

Result cuEventDestroy_v2(void* event) {
  return on_event(event, [&](const std::shared_ptr<Event>&) {
    process.events.erase(reinterpret_cast<uintptr_t>(event));
    --process.counters.events;
    return kSuccess;
  });
}

Result cuThreadExchangeStreamCaptureMode(int* mode) {
  thread_local int current = 0;
  std::swap(current, *mode);
  return kSuccess;
}

Result cuMemcpyAsync(Address to, Address from, size_t bytes, void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    return queue_copy(queue, to, *queue.context, from, *queue.context, bytes);
  });
}

Result cuMemcpyPeerAsync(Address to, void* to_context, Address from, void* from_context, size_t bytes,
                         void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    const Block *target = process.block_at(to), *source = process.block_at(from);
    if (target == nullptr || target->context != to_context || source == nullptr ||
        source->context != from_context)
      return kErrorInvalidValue;
    const bool is_direct =
        is_reached_directly(*queue.context, to) && is_reached_directly(*queue.context, from);
    (is_direct ? process.counters.direct_peer_bytes : process.counters.staged_peer_bytes) += bytes;
    return queue_copy(queue, to, *target->context, from, *source->context, bytes);
  });
}

Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes, void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    if (process.block_at(to) == nullptr || !process.is_whole(to, bytes) ||
        !may_use(*queue.context, to, kReadWriteAccess))
      return kErrorInvalidValue;
    queue.work.emplace_back([=] { std::memset(process.content_at(to), value, bytes); });
    return kSuccess;
  });
}

// Keeps a stream busy, or lets it go on.
Result standInHold(void* stream, int held) {
  return on_stream(stream, [&](Stream& queue) {
    queue.is_held = held != 0;
    return kSuccess;
  });
}

// From now on, such a wait ends the process.
Result standInForbidDeviceWaits() {
  return started([] {
    process.forbids_device_waits = true;
    return kSuccess;
  });
}

}  // extern "C"
