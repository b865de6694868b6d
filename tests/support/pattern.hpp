// Bytes that follow from a seed, so that any holder can check every one of them.
#pragma once

#include <shmtensor/client.hpp>

namespace shmt {

constexpr int64_t pattern_word(uint64_t seed, size_t index) {
  return static_cast<int64_t>((seed + 1) * 0x9e3779b97f4a7c15 + index * (2 * seed + 1));
}

inline std::vector<int64_t> pattern(uint64_t seed, size_t words) {
  std::vector<int64_t> values(words);
  for (size_t i = 0; i < words; ++i) values[i] = pattern_word(seed, i);
  return values;
}

inline bool is_pattern(std::span<const int64_t> values, uint64_t seed, size_t first = 0) {
  int64_t wrong = 0;
  for (size_t i = 0; i < values.size(); ++i) wrong |= values[i] ^ pattern_word(seed, first + i);
  return wrong == 0;
}

inline std::vector<shmtensor::TensorSpec> words_spec(size_t words, const int64_t* data = nullptr) {
  return {{"x", SHMT_INT64, {static_cast<int64_t>(words)}, data, words * sizeof(int64_t)}};
}

inline void put_pattern(const shmtensor::Client& client, const std::string& key, uint64_t seed, size_t words,
                        const shmtensor::PutOptions& options = {}) {
  client.put(key, words_spec(words, pattern(seed, words).data()), options);
}

}  // namespace shmt
