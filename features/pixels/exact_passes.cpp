#include "features/pixels/exact_passes.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "features/pixels/exact_kernels.hpp"
#include "libshm/base/units.hpp"

namespace shmt {

PairedFilter::PairedFilter(const ExactFilter& filter) : precision(filter.precision) {
  const size_t outputs = filter.first.size(), padded = round_up(outputs, kOutputsAtOnce);
  for (size_t x = 0; x < outputs; ++x)
    pairs = std::max(pairs, (filter.first[x] % 2 + filter.taps_of(x) + 1) / 2);
  for (size_t x = 0; x < padded; ++x) first_pair.push_back(filter.first[std::min(x, outputs - 1)] / 2);
  const auto paired = [&](const std::vector<int16_t>& given) {
    std::vector<int16_t> all(padded * 2 * pairs);
    for (size_t x = 0; x < outputs; ++x)
      std::copy_n(&given[x * filter.taps], filter.taps_of(x), &all[x * 2 * pairs + filter.first[x] % 2]);
    return all;
  };
  weights = paired(filter.weights);
  if (!filter.fine_weights.empty()) fine_weights = paired(filter.fine_weights);
}

WidthPass::WidthPass(const ExactFilter& filter, int inputs, StripSink next)
    : filter_(filter), inputs_(inputs), next_(std::move(next)) {}

void WidthPass::operator()(RgbImage rows, int count) {
  constexpr int kSparePixels = 2;  // the kernel writes a little past the last
  if (strip_.size().pixels() == 0)
    strip_ = Picture({kStripRows, static_cast<int>(filter_.first_pair.size()) + kSparePixels});
  weigh_along_rows(rows, {count, inputs_}, filter_, strip_);
  next_(strip_.view(), count);
}

HeightPass::HeightPass(ExactFilter filter, int inputs, int width, StripSink next)
    : filter_(std::move(filter)), inputs_(inputs), width_(width), next_(std::move(next)) {}

void HeightPass::start() {
  kept_top_ = kept_rows_ = strip_rows_ = 0;
  outputs_done_ = 0;
}

void HeightPass::operator()(RgbImage rows, int count) {
  const std::vector<int>& first = filter_.first;
  if (outputs_done_ == first.size()) return;
  if (strip_.size().pixels() == 0) {
    kept_ = Picture({std::min(2 * (filter_.taps + kStripRows), inputs_), width_});
    strip_ = Picture({kStripRows, width_});
  }
  if (kept_rows_ + count > kept_.size().height) {
    const int unneeded = std::min(first[outputs_done_] - kept_top_, kept_rows_);
    kept_top_ += unneeded;
    kept_rows_ -= unneeded;
    std::memmove(kept_.row(0), kept_.row(unneeded), kept_rows_ * kept_.stride());
  }
  for (int y = 0; y < count; ++y) std::copy_n(rows.from(y).data, size_t{3} * width_, kept_.row(kept_rows_++));

  while (outputs_done_ < first.size()) {
    const int top = first[outputs_done_] - kept_top_, taps = filter_.taps_of(outputs_done_);
    if (top + taps > kept_rows_) return;
    weigh_along_columns(kept_.view().from(top), filter_, outputs_done_++, taps, strip_.stride(),
                        strip_.row(strip_rows_++));
    if (strip_rows_ == kStripRows || outputs_done_ == first.size())
      next_(strip_.view(), std::exchange(strip_rows_, 0));
  }
}

}  // namespace shmt
