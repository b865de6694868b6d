// Lets audio.py time the log-mel kernel in turns with torch.
#include "features/audio/log_mel.hpp"

extern "C" void log_mel(const float* samples, size_t count, std::byte* features) {
  const shmt::audio::LogMelShape shape{128, int64_t{300} * 16000,
                                       static_cast<int64_t>(count) / shmt::audio::kHop};
  shmt::audio::log_mel({samples, count}, shape, SHMT_FLOAT32, features);
}
