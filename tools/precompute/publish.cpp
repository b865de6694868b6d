#include <shmtensor/client.hpp>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "tools/precompute/work.hpp"

namespace shmt::precompute {
namespace {

// The daemon's workers compute. Each thread here only keeps one request in front of them.
class Publisher {
 public:
  Publisher(const Plan& plan, Sources sources, const Settings& settings, Tally& tally)
      : plan_(plan), sources_(sources), tally_(tally), client_(settings.socket) {
    options_.keep = settings.keep;
  }

  void request_until_done() {
    try {
      for (size_t index = next_++; index < sources_.size(); index = next_++) request(*sources_[index]);
    } catch (...) {
      next_ = sources_.size();
      throw;
    }
  }

  uint64_t count_evicted() const {
    return std::ranges::count_if(keys_, [&](const std::string& key) { return !client_.contains(key); });
  }

 private:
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

  const Plan& plan_;
  Sources sources_;
  Tally& tally_;
  shmtensor::Client client_;
  shmtensor::ComputeOptions options_;
  std::atomic<size_t> next_ = 0;
  std::mutex mutex_;  // guards tally_ and keys_
  std::vector<std::string> keys_;
};

}  // namespace

uint64_t publish(const Plan& plan, Sources sources, const Settings& settings, Tally& tally) {
  Publisher publisher(plan, sources, settings, tally);
  std::vector<std::future<void>> threads(std::min<size_t>(settings.workers.count, sources.size()));
  for (auto& thread : threads)
    thread = std::async(std::launch::async, &Publisher::request_until_done, &publisher);
  for (auto& thread : threads) thread.get();
  return publisher.count_evicted();
}

}  // namespace shmt::precompute
