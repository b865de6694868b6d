// The C ABI's audio, video, images and probes.
#include <shmtensor/shmtensor.h>

#include <cmath>

#include "libshm/api/c_arguments.hpp"
#include "libshm/api/c_handles.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/media_source.hpp"
#include "libshm/client/put.hpp"

using namespace shmt;

namespace {

// Nothing if the timeout is 0 and the result is not there yet.
std::shared_ptr<const Held> cached_result(Client& client, const char* kind, const shmt_media& media,
                                          const char* recipe, double timeout) {
  const uint64_t timeout_ns = checked_ns(timeout, "timeout");
  ComputeRequest request = compute_request(client, kind, recipe, media);
  request.prefetch = timeout_ns == 0;
  request.room_wait_ns = room_wait_ns(timeout);
  const MediaSource source(request.kind, media);
  try {
    return client.compute(request, source.fd(), request.prefetch ? kForever : timeout_ns);
  } catch (const Error& error) {
    if (media.path == nullptr) throw;
    fail(error.status(), "{}: {}", quote(media.path), error.what());  // the daemon never learns the path
  }
}

// What is left of a call's timeout for the copy to wait for memory.
uint64_t remaining_wait_ns(double timeout, uint64_t start_ns) {
  if (std::isinf(timeout)) return kForever;
  const uint64_t timeout_ns = to_ns(timeout);
  return timeout_ns == kForever ? kSecond : timeout_ns - std::min(timeout_ns, now_ns() - start_ns);
}

std::shared_ptr<const Held> copied_result(Client& client, const char* kind, shmt_media media,
                                          const char* recipe, double timeout) {
  const uint64_t start_ns = now_ns();
  // Before the work, so that a wrong key or ttl costs none.
  CreateRequest copy = create_request(
      client, media.key, {},
      {.ttl = media.ttl, .placement = media.placement, .device = media.device, .overwrite = media.overwrite});
  media.placement = SHMT_POOL;
  const std::shared_ptr<const Held> cached = cached_result(client, kind, media, recipe, timeout);
  if (!cached) return nullptr;
  copy.wait_ns = remaining_wait_ns(timeout, start_ns);
  return put_copy(client.session(), std::move(copy), Object(cached));
}

}  // namespace

shmt_status shmt_features(shmt_client* client, const char* kind, const shmt_media* media, const char* recipe,
                          double timeout, shmt_object** object) {
  return guarded(object, [&] {
    const shmt_media whole = grown(REQUIRED(media));
    auto held = whole.key != nullptr ? copied_result(*REQUIRED(client), kind, whole, recipe, timeout)
                                     : cached_result(*REQUIRED(client), kind, whole, recipe, timeout);
    if (!held) fail(SHMT_TIMEOUT, "the {} features are not computed yet", kind);
    return new shmt_object(Object(std::move(held)));
  });
}

shmt_status shmt_audio(shmt_client* client, const shmt_media* media, const char* recipe, double timeout,
                       shmt_object** object) {
  return shmt_features(client, "audio", media, recipe, timeout, object);
}

shmt_status shmt_video(shmt_client* client, const shmt_media* media, const char* recipe, double timeout,
                       shmt_object** object) {
  return shmt_features(client, "video", media, recipe, timeout, object);
}

shmt_status shmt_image(shmt_client* client, const shmt_media* media, const char* recipe, double timeout,
                       shmt_object** object) {
  return shmt_features(client, "image", media, recipe, timeout, object);
}

shmt_status shmt_probe(shmt_client* client, const shmt_media* media, const char* options, double timeout,
                       shmt_object** object) {
  return shmt_features(client, "probe", media, options != nullptr ? options : "{}", timeout, object);
}

shmt_status shmt_prefetch(shmt_client* client, const char* kind, const shmt_media* media,
                          const char* recipe) {
  return guarded([&] {
    const shmt_media whole = grown(REQUIRED(media));
    if (whole.key != nullptr)
      fail(SHMT_INVALID_ARGUMENT, "a prefetch takes no key: it leaves nobody to put the copy");
    cached_result(*REQUIRED(client), kind, whole, recipe, 0);
  });
}
