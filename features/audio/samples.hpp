// Conversions of runs of samples.
#pragma once

#include <shmtensor/shmtensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace shmt::audio {

// Interleaved frames as a decoder gives them. 16-bit samples stay so until one channel is drawn from them.
struct Block {
  const void* data = nullptr;
  int64_t frames = 0;
  int channels = 1;
  bool is_int16 = false;  // float otherwise

  Block slice(int64_t first, int64_t count) const {
    const int64_t offset = first * channels * (is_int16 ? 2 : 4);
    return {static_cast<const std::byte*>(data) + offset, count, channels, is_int16};
  }
};

// Writes one float for each frame: `channel`, or without one the mean of all. Returns false if a result is
// NaN or beyond kMaxAmplitude.
bool draw_channel(const Block& block, std::optional<int> channel, float* out);

// Copies finite samples as float32, float16 or bfloat16.
void store_samples(std::span<const float> samples, shmt_dtype dtype, std::byte* out);

// Stores the samples with a mean of 0 and a variance of 1, as transformers' Wav2Vec2FeatureExtractor does.
void store_normalized(std::span<const float> samples, shmt_dtype dtype, std::byte* out);

}  // namespace shmt::audio
