#include "features/pixels/exact_filter.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "libshm/base/units.hpp"

namespace shmt {
namespace {

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double radius_of(Filter filter) {
  if (filter == Filter::kBilinear) return 1;
  return filter == Filter::kBicubic ? 2 : 3;
}

// Fills `weights` for one output, and returns its first input.
int weigh(Filter filter, int inputs, double scale, int output, std::vector<double>& weights) {
  const double support = radius_of(filter) * std::max(scale, 1.0), shrink = 1 / std::max(scale, 1.0);
  const double centre = scale * (output + 0.5);
  const int first = std::max(static_cast<int>(std::floor(centre - support + 0.5)), 0);
  weights.resize(std::min(static_cast<int>(std::floor(centre + support + 0.5)), inputs) - first);
  for (size_t tap = 0; tap < weights.size(); ++tap)
    weights[tap] = weight_at(filter, (static_cast<double>(first + tap) - centre + 0.5) * shrink);
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return first;
}

}  // namespace

double weight_at(Filter filter, double x) {
  x = std::abs(x);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;  // Keys' cubic, a = -0.5
}

ExactFilter::ExactFilter(Filter filter, int inputs, int outputs, int start, int count)
    : is_identity(inputs == outputs), first(count) {
  constexpr int kMaxPrecision = 22;
  std::iota(first.begin(), first.end(), start);
  if (is_identity) return;
  const double scale = static_cast<double>(inputs) / outputs;
  std::vector<std::vector<double>> wanted(count);
  std::vector<double> unwanted;
  double largest = 0;  // of all outputs, since it sets the precision of all
  for (int output = 0; output < outputs; ++output) {
    const bool is_wanted = output >= start && output < start + count;
    std::vector<double>& row = is_wanted ? wanted[output - start] : unwanted;
    const int input = weigh(filter, inputs, scale, output, row);
    if (is_wanted) first[output - start] = input;
    largest = std::max(largest, std::ranges::max(row));
    taps = std::max(taps, static_cast<int>(round_up(row.size(), kTapsAtOnce)));
  }
  while (precision < kMaxPrecision && std::ldexp(largest, precision + 1) + 0.5 < 1 << 15) ++precision;

  weights.resize(static_cast<size_t>(count) * taps);
  for (size_t output = 0; output < wanted.size(); ++output) {
    std::ranges::transform(wanted[output], &weights[output * taps], [&](double weight) {
      return static_cast<int16_t>(std::ldexp(weight, precision) + std::copysign(0.5, weight));
    });
  }
}

}  // namespace shmt
