// Whisper's log-mel spectrogram of samples that are in memory.
#pragma once

#include <shmtensor/shmtensor.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace shmt::audio {

inline constexpr int kFrameSamples = 400;
inline constexpr int kHop = 160;
inline constexpr int kBins = kFrameSamples / 2 + 1;

// No power overflows a float while the samples stay within this.
inline constexpr float kMaxAmplitude = 1e12F;

struct LogMelShape {
  int mels;
  int64_t padded_samples;  // zeros follow the samples up to this length; both ends are then reflected
  int64_t width;           // frames to write, at most padded_samples / kHop
};

// Writes [mels, width] in float32, float16 or bfloat16, from mono samples at 16 kHz. Allocates only on a
// thread's first call. For 20 s as Qwen2.5-Omni wants them, the shape is {128, 300 * 16000, 2000}.
void log_mel(std::span<const float> samples, const LogMelShape& shape, shmt_dtype dtype, std::byte* out);

}  // namespace shmt::audio
