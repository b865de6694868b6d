// The C ABI, but for features, queues and watchers.
#include <fcntl.h>
#include <shmtensor/shmtensor.h>

#include "libshm/api/c_arguments.hpp"
#include "libshm/api/c_handles.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/cache.hpp"
#include "libshm/client/foreign_segment.hpp"
#include "libshm/client/put.hpp"
#include "libshm/client/stream.hpp"
#include "libshm/session/find_daemon.hpp"

using namespace shmt;

namespace {

template <typename Writer>
shmt_status start_writing(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                          const shmt_put_options* options, Writer** writer) {
  return guarded(writer, [&] {
    const shmt_put_options whole = grown(options);
    const CallTimeout wait(whole.timeout);
    ReserveRequest request = reserve_request(*REQUIRED(client), key, {tensors, count}, whole, wait);
    auto started = std::make_unique<Writer>(client->session(), std::move(request));
    if constexpr (std::is_same_v<Writer, shmt_draft>) {
      if (whole.skip_zeroing == 0) started->zero();
    }
    if (whole.id != nullptr) *whole.id = started->id();
    return started.release();
  });
}

shmt_status fetch(shmt_client* client, const char* node, const char* key, double timeout, bool is_take,
                  shmt_object** object) {
  return guarded(object, [&] {
    const CallTimeout wait(timeout);
    return new shmt_object(
        Object(REQUIRED(client)->fetch({REQUIRED(node), REQUIRED(key), wait.timeout_ns(), is_take}, wait)));
  });
}

shmt_status give_pointer(void** pointer, int32_t* device, const auto& locate) {
  return guarded(pointer, [&] {
    const cuda::Pointer located = locate();
    if (device != nullptr) *device = located.ordinal;
    return located.address;
  });
}

}  // namespace

const char* shmt_version() { return SHMT_VERSION; }
const char* shmt_last_error() { return last_error.c_str(); }
const char* shmt_dtype_name(uint32_t dtype) { return dtype_name(dtype); }
size_t shmt_dtype_size(uint32_t dtype) { return dtype_size(dtype); }
void shmt_set_interrupt_handler(int (*handler)(void*), void* context) {
  set_interrupt_handler({handler, context});
}

shmt_status shmt_connect(const char* socket, const shmt_connect_options* options, shmt_client** client) {
  return guarded(client, [&] {
    const shmt_connect_options chosen = grown(options);
    const uint64_t timeout_ns = checked_ns(chosen.daemon_timeout, "daemon_timeout");
    const std::string given = socket != nullptr ? socket : "";
    return new shmt_client(chosen.start_daemon != 0 ? connect_socket_path(given) : given,
                           timeout_ns != 0 ? timeout_ns : kDefaultDaemonTimeout);
  });
}

void shmt_disconnect(shmt_client* client) { delete client; }
const char* shmt_client_socket(const shmt_client* client) { return client->socket().c_str(); }

shmt_status shmt_keep_daemon_for(shmt_client* client, int64_t pid) {
  return guarded([&] {
    const UniqueFd stat_file(open(text("/proc/{}/stat", pid).c_str(), O_RDONLY | O_CLOEXEC));
    if (!stat_file) fail(SHMT_NOT_FOUND, "cannot find process {}: {}", pid, std::strerror(errno));
    REQUIRED(client)->session()->call(KeepDaemonRequest{}, {.fd = stat_file.get()});
  });
}

shmt_status shmt_put(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                     const shmt_put_options* options) {
  return guarded([&] {
    const shmt_put_options whole = grown(options);
    const CallTimeout wait(whole.timeout);
    ReserveRequest request = reserve_request(*REQUIRED(client), key, {tensors, count}, whole, wait);
    check_sources(request.object.contents, {tensors, count});
    const uint64_t id =
        put_object(client->session(), std::move(request), {tensors, count}, whole.cuda_stream);
    if (whole.id != nullptr) *whole.id = id;
  });
}

shmt_status shmt_create(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                        const shmt_put_options* options, shmt_draft** draft) {
  return start_writing(client, key, tensors, count, options, draft);
}

shmt_status shmt_draft_tensor(shmt_draft* draft, size_t index, shmt_tensor* tensor) {
  return guarded(tensor, [&] { return REQUIRED(draft)->tensor(index); });
}

shmt_status shmt_draft_seal(shmt_draft* draft) {
  return guarded([&] { REQUIRED(draft)->seal(); });
}

void shmt_draft_abort(shmt_draft* draft) {
  if (draft != nullptr) draft->abort();
}

void shmt_draft_release(shmt_draft* draft) { delete draft; }

shmt_status shmt_get(shmt_client* client, const char* key, double timeout, shmt_object** object) {
  return guarded(object, [&] {
    CallTimeout wait(timeout);
    return new shmt_object(Object(REQUIRED(client)->get(REQUIRED(key), wait)));
  });
}

shmt_status shmt_take(shmt_client* client, const char* key, double timeout, shmt_object** object) {
  return guarded(object, [&] {
    CallTimeout wait(timeout);
    return new shmt_object(Object(REQUIRED(client)->take(REQUIRED(key), wait)));
  });
}

shmt_status shmt_get_from(shmt_client* client, const char* node, const char* key, double timeout,
                          shmt_object** object) {
  return fetch(client, node, key, timeout, false, object);
}

shmt_status shmt_take_from(shmt_client* client, const char* node, const char* key, double timeout,
                           shmt_object** object) {
  return fetch(client, node, key, timeout, true, object);
}

shmt_status shmt_cache_get(shmt_client* client, const char* key, double timeout, shmt_object** object,
                           shmt_draft** claim) {
  return guarded(object, [&]() -> shmt_object* {
    REQUIRED(claim);
    Wait wait(checked_ns(timeout, "timeout"));
    std::unique_ptr<shmt_draft> draft;
    auto held = cache_get(*REQUIRED(client), REQUIRED(key), wait, [&](ReserveRequest request) {
      draft = std::make_unique<shmt_draft>(client->session(), std::move(request));
    });
    auto* found = held ? new shmt_object(Object(std::move(held))) : nullptr;
    *claim = found == nullptr ? draft.release() : nullptr;
    return found;
  });
}

shmt_status shmt_cache_put(shmt_client* client, const char* key, const shmt_tensor* tensors, size_t count,
                           const shmt_put_options* options) {
  return guarded([&] {
    shmt_put_options whole = grown(options);
    if (whole.ttl != 0 || whole.placement != SHMT_POOL)
      fail(SHMT_INVALID_ARGUMENT,
           "a cached result is in the pool until it is evicted: give no ttl or placement");
    whole.evictable = whole.overwrite = 1;
    const CallTimeout wait(whole.timeout);
    ReserveRequest request = reserve_request(*REQUIRED(client), key, {tensors, count}, whole, wait);
    check_sources(request.object.contents, {tensors, count});
    const uint64_t id = cache_put(client->session(), std::move(request), {tensors, count}, whole.cuda_stream);
    if (whole.id != nullptr) *whole.id = id;
  });
}

void shmt_object_release(shmt_object* object) { delete object; }
const char* shmt_object_key(const shmt_object* object) { return object->held().key(); }
const char* shmt_object_meta(const shmt_object* object) { return object->held().meta(); }
const char* shmt_object_nesting(const shmt_object* object) { return object->held().nesting(); }
size_t shmt_object_tensor_count(const shmt_object* object) { return object->held().record.tensor_count(); }

shmt_placement shmt_object_placement(const shmt_object* object) {
  return static_cast<shmt_placement>(object->held().entry.placement);
}

shmt_status shmt_object_find(const shmt_object* object, const char* name, size_t* index) {
  return guarded(index, [&] { return REQUIRED(object)->find(REQUIRED(name)); });
}

shmt_status shmt_object_tensor(const shmt_object* object, size_t index, shmt_tensor* tensor) {
  return guarded(tensor, [&] { return REQUIRED(object)->tensor(index); });
}

shmt_status shmt_object_copy(const shmt_object* object, size_t index, void* buffer, size_t capacity) {
  return guarded([&] {
    REQUIRED(object)->copy(index, {buffer, buffer != nullptr ? capacity : 0, false, nullptr});
  });
}

shmt_status shmt_object_overlay(const shmt_object* object, size_t index, shmt_overlay** overlay) {
  return guarded(overlay, [&] { return new shmt_overlay(*REQUIRED(object), index); });
}

void* shmt_overlay_data(const shmt_overlay* overlay) { return overlay->data(); }
void shmt_overlay_release(shmt_overlay* overlay) { delete overlay; }

shmt_status shmt_object_descriptor(const shmt_object* object, size_t index, shmt_descriptor* descriptor) {
  return guarded([&] {
    shmt_descriptor whole = REQUIRED(object)->descriptor(index);
    whole.struct_size = grown(REQUIRED(descriptor)).struct_size;
    std::memcpy(descriptor, &whole, std::min(whole.struct_size, sizeof whole));
  });
}

shmt_status shmt_object_segment(const shmt_object* object, size_t index, shmt_descriptor* descriptor) {
  const shmt_status named = guarded([&] {
    const Held& held = REQUIRED(object)->held();
    if (held.entry.placement == Placement::kNamed) return;
    fail(SHMT_INVALID_ARGUMENT,
         "object {} shares its memory with others, so no segment is its own (put it with the placement "
         "\"named\")",
         quote(held.key()));
  });
  return named == SHMT_OK ? shmt_object_descriptor(object, index, descriptor) : named;
}

shmt_status shmt_remove(shmt_client* client, const char* key) {
  return guarded([&] { REQUIRED(client)->remove(REQUIRED(key)); });
}

shmt_status shmt_remove_exactly(shmt_client* client, const char* key, uint64_t id) {
  return guarded([&] { REQUIRED(client)->remove(REQUIRED(key), id); });
}

shmt_status shmt_touch(shmt_client* client, const char* key, double ttl) {
  return guarded([&] { REQUIRED(client)->touch(REQUIRED(key), checked_ttl_ns(ttl)); });
}

shmt_status shmt_tie(shmt_client* client, const char* key) {
  return guarded([&] { REQUIRED(client)->tie(REQUIRED(key)); });
}

shmt_status shmt_fail(shmt_client* client, const char* key, const char* reason, double ttl) {
  return guarded([&] { REQUIRED(client)->fail_key(REQUIRED(key), REQUIRED(reason), checked_ttl_ns(ttl)); });
}

shmt_status shmt_contains(shmt_client* client, const char* key, int* found) {
  return guarded(found, [&] { return REQUIRED(client)->contains(REQUIRED(key)) ? 1 : 0; });
}

shmt_status shmt_list(shmt_client* client, const char* prefix, void (*visit)(void*, const char*),
                      void* context) {
  return guarded([&] {
    REQUIRED(visit);
    for (const auto& key : REQUIRED(client)->list(prefix != nullptr ? prefix : ""))
      visit(context, key.c_str());
  });
}

shmt_status shmt_stats(shmt_client* client, void (*visit)(void*, const char*, uint64_t), void* context) {
  return guarded([&] {
    REQUIRED(visit);
    const auto session = REQUIRED(client)->session();
    session->call(SweepRequest{});
    for (size_t i = 0; i < kCounters.size(); ++i)
      visit(context, kCounters[i].name, session->registry().counters[i]);
  });
}

shmt_status shmt_stream_create(shmt_client* client, const char* key, const shmt_tensor* rows,
                               const shmt_put_options* options, shmt_stream** stream) {
  return start_writing(client, key, rows, 1, options, stream);
}

shmt_status shmt_stream_append(shmt_stream* stream, const void* data, size_t nbytes) {
  return guarded([&] { REQUIRED(stream)->append(nbytes > 0 ? REQUIRED(data) : data, nbytes); });
}

shmt_status shmt_stream_end(shmt_stream* stream) {
  return guarded([&] { REQUIRED(stream)->end(); });
}

void shmt_stream_release(shmt_stream* stream) { delete stream; }

shmt_status shmt_follow(shmt_client* client, const char* key, double timeout, int poll,
                        shmt_follower** follower) {
  return guarded(follower, [&] {
    CallTimeout wait(timeout);
    return new shmt_follower(REQUIRED(client)->get(REQUIRED(key), wait, Client::Accept::kSealedOrOpen),
                             poll != 0);
  });
}

shmt_status shmt_follower_next(shmt_follower* follower, double timeout, shmt_object** rows) {
  return guarded(rows, [&] {
    auto fresh = REQUIRED(follower)->next(checked_ns(timeout, "timeout"));
    return fresh ? new shmt_object(std::move(*fresh)) : nullptr;
  });
}

const char* shmt_follower_meta(const shmt_follower* follower) { return follower->held().meta(); }
void shmt_follower_release(shmt_follower* follower) { delete follower; }

shmt_status shmt_object_cuda_pointer(const shmt_object* object, size_t index, void* cuda_stream,
                                     void** pointer, int32_t* device) {
  return give_pointer(pointer, device, [&] {
    return REQUIRED(object)->cuda_pointer(index, cuda_stream, cuda::Waiter::kCaller);
  });
}

shmt_status shmt_object_cuda_view(const shmt_object* object, size_t index, void* cuda_stream, void** pointer,
                                  int32_t* device) {
  return give_pointer(pointer, device, [&] {
    return REQUIRED(object)->cuda_pointer(index, cuda_stream, cuda::Waiter::kBackground);
  });
}

shmt_status shmt_draft_cuda_pointer(shmt_draft* draft, size_t index, void* cuda_stream, void** pointer,
                                    int32_t* device) {
  return give_pointer(pointer, device, [&] { return REQUIRED(draft)->cuda_pointer(index, cuda_stream); });
}

shmt_status shmt_object_copy_to_device(const shmt_object* object, size_t index, void* buffer, size_t capacity,
                                       void* cuda_stream) {
  return guarded([&] { REQUIRED(object)->copy(index, {buffer, capacity, true, cuda_stream}); });
}

shmt_status shmt_pin_pool(shmt_client* client) {
  return guarded([&] { REQUIRED(client)->session()->cuda().pin(); });
}

shmt_status shmt_segment_read(const char* name, void* buffer, size_t nbytes) {
  return guarded([&] { read_foreign_segment(REQUIRED(name), {static_cast<std::byte*>(buffer), nbytes}); });
}

shmt_status shmt_segment_open(const char* name, size_t nbytes, shmt_segment** segment) {
  return guarded(segment, [&] { return new shmt_segment{map_foreign_segment(REQUIRED(name), nbytes)}; });
}

const void* shmt_segment_data(const shmt_segment* segment) { return segment->mapping.data(); }
void shmt_segment_release(shmt_segment* segment) { delete segment; }

int shmt_segment_exists(const char* name) {
  return guarded([&] { open_segment(REQUIRED(name), Access::kRead); }) == SHMT_OK ? 1 : 0;
}
