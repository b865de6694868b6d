#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <span>

#include "libshm/base/owned.hpp"

namespace shmt::audio {

// One channel's samples. Unlike a vector it grows without zeroing and, when large, without a second copy.
class Track {
 public:
  int64_t size() const { return size_; }
  int64_t capacity() const { return capacity_; }
  std::span<const float> samples() const { return {data_.get(), static_cast<size_t>(size_)}; }

  // Room for `count` more samples, which resize() then makes part of the track.
  float* room_for(int64_t count) {
    if (size_ + count > capacity_) {
      const int64_t capacity = std::max(size_ + count, capacity_ + capacity_ / 4);
      auto* grown = static_cast<float*>(std::realloc(data_.get(), capacity * sizeof(float)));
      if (grown == nullptr) throw std::bad_alloc();
      std::ignore = data_.release();
      data_.reset(grown);
      capacity_ = capacity;
    }
    return data_.get() + size_;
  }

  void resize(int64_t size) { size_ = size; }

  void append_zeros(int64_t count) {
    std::fill_n(room_for(count), count, 0.0F);
    size_ += count;
  }

  void drop_first(int64_t count) {
    std::copy(data_.get() + count, data_.get() + size_, data_.get());
    size_ -= count;
  }

 private:
  Owned<float, std::free> data_;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

}  // namespace shmt::audio
