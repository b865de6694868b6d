#include <shmtensor/client.hpp>

#include <algorithm>
#include <mutex>

#include "tools/precompute/threads.hpp"
#include "tools/precompute/work.hpp"

namespace shmt::precompute {

// The daemon's workers compute. Each thread here only keeps one request in front of them.
uint64_t publish(const Plan& plan, Sources sources, const Settings& settings, Tally& tally) {
  const shmtensor::Client client(settings.socket);
  std::vector<std::string> keys;
  std::mutex keys_mutex;
  const auto request = [&](const std::string& source) {
    try {
      const shmtensor::Object result =
          client.features(plan.kind, source, plan.recipe.resolved, {.keep = settings.keep});
      tally.succeeded(source, std::string(result.meta()));
      const std::scoped_lock lock(keys_mutex);
      keys.emplace_back(result.key());
    } catch (const shmtensor::Full&) {
      tally.did_not_fit();
    } catch (const shmtensor::Error& error) {
      if (error.status() == SHMT_UNAVAILABLE) client.stats();  // throws if it is the daemon, not this file
      tally.failed(source, error.what());
    }
  };
  share_among_threads(sources, settings.workers.count, [&] { return request; });
  return std::ranges::count_if(keys, [&](const std::string& key) { return !client.contains(key); });
}

}  // namespace shmt::precompute
