#include <shmtensor/client.hpp>

#include <algorithm>
#include <mutex>

#include "tools/precompute/threads.hpp"
#include "tools/precompute/work.hpp"

namespace shmt::precompute {
namespace {

// The daemon's workers compute. Each thread here only keeps one request in front of them.
class Publisher {
 public:
  Publisher(const Plan& plan, const Settings& settings, Tally& tally)
      : plan_(plan), tally_(tally), client_(settings.socket) {
    options_.keep = settings.keep;
  }

  uint64_t count_evicted() const {
    return std::ranges::count_if(keys_, [&](const std::string& key) { return !client_.contains(key); });
  }

  void request(const std::string& source) {
    try {
      const shmtensor::Object result = client_.features(plan_.kind, source, plan_.recipe, options_);
      const std::scoped_lock lock(mutex_);
      keys_.emplace_back(result.key());
      tally_.succeeded(source, std::string(result.meta()));
    } catch (const shmtensor::Full&) {
      const std::scoped_lock lock(mutex_);
      tally_.did_not_fit();
    } catch (const shmtensor::Error& error) {
      if (error.status() == SHMT_UNAVAILABLE) client_.stats();  // throws if it is the daemon, not this file
      const std::scoped_lock lock(mutex_);
      tally_.failed(source, error.what());
    }
  }

 private:
  const Plan& plan_;
  Tally& tally_;
  shmtensor::Client client_;
  shmtensor::ComputeOptions options_;
  std::mutex mutex_;  // guards tally_ and keys_
  std::vector<std::string> keys_;
};

}  // namespace

uint64_t publish(const Plan& plan, Sources sources, const Settings& settings, Tally& tally) {
  Publisher publisher(plan, settings, tally);
  share_among_threads(sources, settings.workers.count,
                      [&] { return std::bind_front(&Publisher::request, &publisher); });
  return publisher.count_evicted();
}

}  // namespace shmt::precompute
