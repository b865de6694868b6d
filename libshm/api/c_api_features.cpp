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

// ComputeRequest::room_wait_ns. SHMT_FOREVER waits while room is coming, and INFINITY for good.
uint64_t room_wait_ns(double timeout, const Wait& wait) {
  if (wait.timeout_ns() == kForever) return std::isinf(timeout) ? kForever : 0;
  // A little less, so that the caller hears Full and why, not Timeout.
  const uint64_t left_ns = wait.left_ns();
  return left_ns - std::min(left_ns / 2, 50 * kMillisecond);
}

std::shared_ptr<const Held> compute_from(Client& client, const ComputeRequest& request, MediaSource& source,
                                         Wait& wait) {
  try {
    return client.compute(request, source.fd(), wait);
  } catch (const Error& error) {
    if (error.status() != SHMT_PERMISSION_DENIED || !source.is_on_fuse()) throw;
  }
  source.copy_to_memory(request.kind, wait);
  return client.compute(request, source.fd(), wait);
}

// Nothing if the timeout is 0 and the result is not there yet.
std::shared_ptr<const Held> cached_result(Client& client, const char* kind, const shmt_media& media,
                                          const char* recipe, double timeout, Wait& wait) {
  ComputeRequest request = compute_request(client, kind, recipe, media);
  request.prefetch = timeout == 0;
  request.digest = digest_of(request.kind, media);
  Wait no_limit(kForever);
  Wait& reply_wait = request.prefetch ? no_limit : wait;
  if (!request.digest.empty()) {
    if (auto held = client.compute(request, -1, reply_wait)) return held;
  }
  MediaSource source(request.kind, media, request.recipe);
  request.room_wait_ns = room_wait_ns(timeout, wait);
  try {
    return compute_from(client, request, source, reply_wait);
  } catch (const Error& error) {
    if (media.path == nullptr) throw;
    fail(error.status(), "{}: {}", quote(media.path), error.what());  // the daemon never learns the path
  }
}

std::shared_ptr<const Held> copied_result(Client& client, const char* kind, shmt_media media,
                                          const char* recipe, double timeout, Wait& wait) {
  // Before the work, so that a wrong key or ttl costs none.
  ReserveRequest copy = reserve_request(
      client, media.key, {},
      {.ttl = media.ttl, .placement = media.placement, .device = media.device, .overwrite = media.overwrite},
      wait);
  media.placement = SHMT_POOL;
  const std::shared_ptr<const Held> cached = cached_result(client, kind, media, recipe, timeout, wait);
  if (!cached) return nullptr;
  copy.wait_ns = wait.timeout_ns() == kForever && !std::isinf(timeout) ? kSecond : wait.left_ns();
  return put_copy(client.session(), std::move(copy), Object(cached));
}

}  // namespace

shmt_status shmt_features(shmt_client* client, const char* kind, const shmt_media* media, const char* recipe,
                          double timeout, shmt_object** object) {
  return guarded(object, [&] {
    const shmt_media whole = grown(REQUIRED(media));
    CallTimeout wait(timeout);
    auto held = whole.key != nullptr ? copied_result(*REQUIRED(client), kind, whole, recipe, timeout, wait)
                                     : cached_result(*REQUIRED(client), kind, whole, recipe, timeout, wait);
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
    Wait none(0);
    cached_result(*REQUIRED(client), kind, whole, recipe, 0, none);
  });
}
