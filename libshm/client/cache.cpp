#include "libshm/client/cache.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// Nothing if the key does not come in time, or its writer gives up meanwhile.
std::shared_ptr<const Held> get_within(Client& client, const std::string& key, uint64_t timeout_ns) {
  try {
    Wait wait(timeout_ns);
    return client.get(key, wait);
  } catch (const Error& error) {
    const bool gave_up = error.status() == SHMT_ABORTED && timeout_ns > 0;
    if (error.status() != SHMT_NOT_FOUND && error.status() != SHMT_TIMEOUT && !gave_up) throw;
    return nullptr;
  }
}

bool try_claim(const std::string& key, const std::function<void(ReserveRequest)>& claim) {
  ReserveRequest request;
  request.object.key = key;
  request.object.evictable = true;
  try {
    claim(std::move(request));
    return true;
  } catch (const Error& error) {
    if (error.status() != SHMT_ALREADY_EXISTS) throw;
    return false;
  }
}

std::shared_ptr<const Held> load_from_disk(Client& client, const std::string& key) {
  const auto session = client.session();
  const Lease ticket = Lease::new_ticket(session);  // which keeps the result from eviction
  Wait wait(kForever);
  session->call(LoadRequest{key}, {.ticket = ticket.value(), .wait = &wait});
  return get_within(client, key, 0);
}

}  // namespace

std::shared_ptr<const Held> cache_get(Client& client, const std::string& key, Wait& wait,
                                      const std::function<void(ReserveRequest)>& claim) {
  while (true) {
    if (auto held = get_within(client, key, 0)) return held;
    if (!client.session()->registry().find(key) && try_claim(key, claim)) return load_from_disk(client, key);
    // In slices, since the draft may have been aborted just before the wait.
    const uint64_t slice = wait.slice();
    if (slice == 0) fail(SHMT_TIMEOUT, "another caller is still computing {}", quote(key));
    if (auto held = get_within(client, key, slice)) return held;
  }
}

uint64_t cache_put(const std::shared_ptr<Session>& session, ReserveRequest request,
                   std::span<const shmt_tensor> sources, void* cuda_stream) {
  Draft draft(session, std::move(request));
  for (size_t i = 0; i < sources.size(); ++i)
    draft.write(i, sources[i].data, sources[i].on_device != 0, cuda_stream);
  const Lease lease(session, draft.id());  // so that it is not evicted before the daemon has copied it
  draft.seal();
  Wait wait(kForever);
  session->call(SaveRequest{draft.id()}, {.wait = &wait});
  return draft.id();
}

}  // namespace shmt
