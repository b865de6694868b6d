#include "features/pixels/exact_filter.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "libshm/base/units.hpp"

namespace shmt {
namespace {

constexpr int kMaxPrecision = 22;

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double radius_of(Filter filter) {
  constexpr std::array kRadii{1.0, 2.0, 3.0, 0.5, 0.5, 1.0, 2.5, 4.5};  // in the order of Filter
  return kRadii.at(static_cast<size_t>(filter));
}

// Costella's two Magic Kernel Sharp filters are quadratic between odd multiples of a half.
double magic_kernel_2013(double x) {
  if (x < 0.5) return 17.0 / 16 - 1.75 * (x * x);
  return x < 1.5 ? (1 - x) * (1.75 - x) : -0.125 * ((x - 2.5) * (x - 2.5));
}

double magic_kernel_2021(double x) {
  if (x < 0.5) return 577.0 / 576 - 239.0 / 144 * (x * x);
  if (x < 1.5) return 35.0 / 36 * (x - 1) * (x - 239.0 / 140);
  if (x < 2.5) return 1.0 / 6 * (x - 2) * (65.0 / 24 - x);
  return x < 3.5 ? 1.0 / 36 * (x - 3) * (x - 3.75) : -1.0 / 288 * ((x - 4.5) * (x - 4.5));
}

// Pillow factors the cubic's outer part in another way than torch, which can change the last bit.
double weight_in(Resampling resampling, double x) {
  const double distance = std::abs(x);
  if (resampling.is_pillow() && resampling.filter == Filter::kBicubic && distance >= 1 && distance < 2)
    return -0.5 * (((distance - 5) * distance + 8) * distance - 4);
  return weight_at(resampling.filter, x);
}

// Fills `weights` for one output, and returns its first input.
int weigh(Resampling resampling, int inputs, double scale, int output, std::vector<double>& weights) {
  const double support = radius_of(resampling.filter) * std::max(scale, 1.0);
  const double shrink = 1 / std::max(scale, 1.0), centre = scale * (output + 0.5);
  const int first = std::max(static_cast<int>(std::floor(centre - support + 0.5)), 0);
  weights.resize(std::min(static_cast<int>(std::floor(centre + support + 0.5)), inputs) - first);
  for (size_t tap = 0; tap < weights.size(); ++tap)
    weights[tap] = weight_in(resampling, (static_cast<double>(first + tap) - centre + 0.5) * shrink);
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (sum == 0) return first;
  for (double& weight : weights) weight /= sum;
  return first;
}

// Pillow adds up its steps, with the error that this gathers.
void pick_nearest(ExactFilter& filter, int inputs, double scale, int start) {
  filter.precision = 1;
  filter.taps = ExactFilter::kTapsAtOnce;
  filter.weights.resize(filter.first.size() * filter.taps);
  double position = scale / 2;
  for (int output = 0; output < start; ++output) position += scale;
  for (size_t output = 0; output < filter.first.size(); ++output) {
    filter.first[output] = std::min(static_cast<int>(position), inputs - 1);
    filter.weights[output * filter.taps] = 1 << filter.precision;
    position += scale;
  }
}

int32_t fixed_point(double weight, int precision) {
  return static_cast<int32_t>(weight * (1 << precision) + std::copysign(0.5, weight));
}

}  // namespace

double weight_at(Filter filter, double x) {
  if (filter == Filter::kBox) return x > -0.5 && x <= 0.5 ? 1 : 0;
  x = std::abs(x);
  if (x >= radius_of(filter)) return 0;
  switch (filter) {
    case Filter::kBilinear:
      return 1 - x;
    case Filter::kLanczos:
      return sinc(x) * sinc(x / 3);
    case Filter::kHamming:  // with Pillow's constants, which are floats
      return x == 0 ? 1 : sinc(x) * (double{0.54F} + double{0.46F} * std::cos(x * std::numbers::pi));
    case Filter::kMks2013:
      return magic_kernel_2013(x);
    case Filter::kMks2021:
      return magic_kernel_2021(x);
    default:  // Keys' cubic, a = -0.5
      return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;
  }
}

ExactFilter::ExactFilter(Resampling resampling, int inputs, int outputs, int start, int count)
    : is_identity(inputs == outputs), first(count) {
  std::iota(first.begin(), first.end(), start);
  if (is_identity) return;
  const double scale = static_cast<double>(inputs) / outputs;
  if (resampling.filter == Filter::kNearest) {
    pick_nearest(*this, inputs, scale, start);
    return;
  }
  std::vector<std::vector<double>> wanted(count);
  std::vector<double> unwanted;
  double largest = 0;  // of all outputs, since in torch it sets the precision of all
  for (int output = 0; output < outputs; ++output) {
    const bool is_wanted = output >= start && output < start + count;
    std::vector<double>& row = is_wanted ? wanted[output - start] : unwanted;
    const int input = weigh(resampling, inputs, scale, output, row);
    if (is_wanted) first[output - start] = input;
    for (const double weight : row) largest = std::max(largest, weight);
    taps = std::max(taps, static_cast<int>(round_up(row.size(), kTapsAtOnce)));
  }
  while (precision < kMaxPrecision && std::ldexp(largest, precision + 1) + 0.5 < 1 << 15) ++precision;

  const int fine_bits = resampling.is_pillow() ? kFineBits : 0;
  if (resampling.is_pillow()) precision = kMaxPrecision - fine_bits;
  weights.resize(static_cast<size_t>(count) * taps);
  if (resampling.is_pillow()) fine_weights.resize(weights.size());
  for (size_t output = 0; output < wanted.size(); ++output) {
    for (size_t tap = 0; tap < wanted[output].size(); ++tap) {
      const int32_t weight = fixed_point(wanted[output][tap], precision + fine_bits);
      weights[output * taps + tap] = static_cast<int16_t>(weight >> fine_bits);
      if (fine_bits > 0)
        fine_weights[output * taps + tap] = static_cast<int16_t>(weight & ((1 << fine_bits) - 1));
    }
  }
}

int ExactFilter::taps_of(size_t output) const {
  const auto has_weight = [&](size_t at) {
    return weights[at] != 0 || (!fine_weights.empty() && fine_weights[at] != 0);
  };
  int used = taps;
  while (used > 1 && !has_weight(output * taps + used - 1)) --used;
  return used;
}

int ExactFilter::end_of_inputs(int inputs) const {
  return std::min(first.back() + std::max(taps, 1), inputs);
}

void ExactFilter::mirror(int inputs) {
  std::ranges::reverse(first);
  for (std::vector<int16_t>* all : {&weights, &fine_weights}) {
    std::ranges::reverse(*all);
    // The taps that were past the end of the input stay at the end.
    for (size_t output = 0; output < first.size() && !all->empty(); ++output) {
      const auto row = all->begin() + static_cast<ptrdiff_t>(output * taps);
      std::rotate(row, row + std::max(first[output] + taps - inputs, 0), row + taps);
    }
  }
  for (int& input : first) input = std::max(inputs - input - std::max(taps, 1), 0);
}

}  // namespace shmt
