// Seeded sequences of requests to a cache, and what an exact LRU makes of them.
#pragma once

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <numeric>
#include <random>
#include <unordered_map>
#include <vector>

namespace shmt::traces {

using Trace = std::vector<uint64_t>;  // keys

inline Trace epoch(uint64_t first, size_t keys, bool shuffled, std::mt19937& random) {
  Trace trace(keys);
  std::iota(trace.begin(), trace.end(), first);
  if (shuffled) std::ranges::shuffle(trace, random);
  return trace;
}

// Every `period` requests, other keys become the popular ones.
inline Trace zipf(size_t keys, double exponent, size_t requests, size_t period, std::mt19937& random) {
  std::vector<double> weights(keys);
  for (size_t rank = 0; rank < keys; ++rank) weights[rank] = std::pow(rank + 1, -exponent);
  std::discrete_distribution<size_t> ranks(weights.begin(), weights.end());
  Trace trace, by_rank;
  while (trace.size() < requests) {
    if (trace.size() % period == 0) by_rank = epoch(0, keys, true, random);
    trace.push_back(by_rank[ranks(random)]);
  }
  return trace;
}

struct Chat {
  size_t sessions;         // at any time, on average
  double turns = 6;        // of a session, on average
  double spread = 1;       // of the logarithm of the time between turns
  uint64_t catalogue = 0;  // how many keys there are to choose from, or 0 if each item is new
};

// Sessions come and go. Each turn repeats the session's items, and every other one adds an item.
inline Trace chat(const Chat& shape, size_t requests, std::mt19937& random) {
  std::lognormal_distribution<double> pause(0, shape.spread);
  std::bernoulli_distribution leaves(1 / shape.turns), adds(0.5);
  std::multimap<double, Trace> sessions;  // by the time of the next turn
  while (sessions.size() < shape.sessions) sessions.emplace(pause(random), Trace());
  Trace trace;
  for (uint64_t next_key = 0; trace.size() < requests;) {
    auto session = sessions.extract(sessions.begin());
    Trace& items = session.mapped();
    if (items.empty() || adds(random))
      items.push_back(shape.catalogue ? random() % shape.catalogue : next_key++);
    trace.insert(trace.end(), items.begin(), items.end());
    if (leaves(random)) items.clear();
    session.key() += pause(random);
    sessions.insert(std::move(session));
  }
  return trace;
}

// The share of the requests for which `use` returns true.
double hit_rate(const Trace& trace, auto&& use) {
  return static_cast<double>(std::ranges::count_if(trace, std::ref(use))) / static_cast<double>(trace.size());
}

// For objects of one size.
inline double lru_hit_rate(const Trace& trace, size_t objects) {
  std::list<uint64_t> order;
  std::unordered_map<uint64_t, std::list<uint64_t>::iterator> places;
  return hit_rate(trace, [&](uint64_t key) {
    const auto [place, is_new] = places.try_emplace(key);
    if (!is_new) order.erase(place->second);
    place->second = order.insert(order.end(), key);
    if (order.size() > objects) {
      places.erase(order.front());
      order.pop_front();
    }
    return !is_new;
  });
}

}  // namespace shmt::traces
