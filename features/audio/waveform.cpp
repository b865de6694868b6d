#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "features/audio/samples.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt::audio {

void store_normalized(std::span<const float> samples, shmt_dtype dtype, std::byte* out) {
  constexpr double kLeastVariance = 1e-7;
  if (samples.empty()) return;
  const auto mean_of = [&](auto term) {
    return std::transform_reduce(samples.begin(), samples.end(), 0.0, std::plus{}, term) /
           static_cast<double>(samples.size());
  };
  const double mean = mean_of([](double sample) { return sample; });
  const double variance = mean_of([&](double sample) { return (sample - mean) * (sample - mean); });
  const double scale = 1 / std::sqrt(variance + kLeastVariance);

  std::array<float, 4096> block;
  for (size_t first = 0; first < samples.size(); first += block.size()) {
    const size_t count = std::min(block.size(), samples.size() - first);
    for (size_t i = 0; i < count; ++i) block[i] = static_cast<float>((samples[first + i] - mean) * scale);
    store_samples({block.data(), count}, dtype, out + first * dtype_size(dtype));
  }
}

}  // namespace shmt::audio
