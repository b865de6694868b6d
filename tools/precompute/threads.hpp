#pragma once

#include <atomic>
#include <future>

#include "tools/precompute/plan.hpp"

namespace shmt::precompute {

// Each thread makes a function of its own with `make_handler`, and calls it with one source after another.
// What one throws stops them all, and comes out here.
void share_among_threads(Sources sources, size_t count, const auto& make_handler) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      auto handle = make_handler();
      for (size_t index = next++; index < sources.size(); index = next++) handle(*sources[index]);
    } catch (...) {
      next = sources.size();
      throw;
    }
  };
  std::vector<std::future<void>> threads(std::min(count, sources.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
}

}  // namespace shmt::precompute
