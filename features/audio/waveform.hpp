#pragma once

#include <shmtensor/shmtensor.h>

#include <cstddef>
#include <span>

namespace shmt::audio {

// Stores the samples with a mean of 0 and a variance of 1, as transformers' Wav2Vec2FeatureExtractor does.
void store_normalized(std::span<const float> samples, shmt_dtype dtype, std::byte* out);

}  // namespace shmt::audio
