#include "features/recipe/normalisation.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "libshm/base/error.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

Normalisation Normalisation::of(std::array<float, 3> mean, std::array<float, 3> deviation, double rescale) {
  for (auto* numbers : {&mean, &deviation}) {
    for (float& number : *numbers) number *= static_cast<float>(1 / rescale);
  }
  return {.mean = mean, .deviation = deviation};
}

void Normalisation::set_dtype(shmt_dtype wanted) {
  if (wanted == SHMT_UINT8) *this = none();
  dtype = wanted;
}

std::string Normalisation::canonical_text() const {
  const auto narrow = static_cast<float>(scale);
  const std::string factor = narrow == scale ? text("{}", narrow) : text("double:{}", scale);
  return fmt::format("scale={} mean={} deviation={} {}", factor, fmt::join(mean, ","),
                     fmt::join(deviation, ","), dtype_name(dtype));
}

void PatchFormat::check_fits(Size size) const {
  if (size.height % block() == 0 && size.width % block() == 0) return;
  fail(SHMT_INVALID_ARGUMENT, "patches need a size in multiples of {}, and it is ({}, {})", block(),
       size.height, size.width);
}

std::string PatchFormat::canonical_text() const {
  return text("patches={}x{}x{}", side, merged, frames) +
         (order == PatchOrder::kBlocks ? "" : text(" order={}", static_cast<int>(order)));
}

}  // namespace shmt
