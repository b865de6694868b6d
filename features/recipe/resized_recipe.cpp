#include "features/recipe/resized_recipe.hpp"

#include <algorithm>
#include <cmath>

#include "features/recipe/options.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt {
namespace {

// Raise this whenever the same recipe starts to give other bytes.
constexpr int kResizedAlgorithmVersion = 1;

using Value = nlohmann::json;

bool is_whole_within(const Value& value, int min, int max) {
  return value.is_number() && value >= min && value <= max && value == std::floor(value.get<double>());
}

bool is_list_of_sides(const Value& value, size_t count, int min) {
  return value.is_array() && value.size() == count && std::ranges::all_of(value, [&](const Value& side) {
           return is_whole_within(side, min, kMaxImageSide);
         });
}

// A list with an item for each size. A single value stands for all of them.
Value for_each_size(Options& options, const char* name, size_t sizes) {
  Value given = options.json(name);
  if (!given.is_array()) return Value(sizes, given);
  if (given.size() != sizes)
    fail(SHMT_INVALID_ARGUMENT, "option {} has {} items, and sizes has {}", name, given.size(), sizes);
  return given;
}

Size parse_size(const Value& size) {
  if (!is_list_of_sides(size, 2, 1))
    fail(SHMT_INVALID_ARGUMENT, "each of sizes must be [height, width], from 1 to {}", kMaxImageSide);
  return {size[0], size[1]};
}

Resampling parse_resample(const Value& number, Backend backend) {
  if (number.is_null()) return {.backend = backend};
  if (const std::optional<Resampling> resampling = resampling_of(number, backend)) return *resampling;
  if (!resampling_of(number, Backend::kPillow))
    fail(SHMT_INVALID_ARGUMENT, "option resample takes Pillow's numbers of filters, from 0 to 7");
  fail(SHMT_UNSUPPORTED, R"(resample {} is reproduced only with backend="pil")", number.get<int>());
}

std::optional<Window> parse_crop(const Value& crop) {
  if (crop.is_null()) return std::nullopt;
  if (!is_list_of_sides(crop, 4, 0) || crop[2] == 0 || crop[3] == 0)
    fail(SHMT_INVALID_ARGUMENT, "each of crops must be null, or [top, left, height, width] with some pixels");
  return Window{crop[0], crop[1], {crop[2], crop[3]}};
}

std::optional<int> parse_input(const Value& input, int step) {
  if (input.is_null()) return std::nullopt;
  if (!is_whole_within(input, 0, step - 1))
    fail(SHMT_INVALID_ARGUMENT, "each of inputs must be null, or the number of an earlier size");
  return input.get<int>();
}

}  // namespace

std::string ResizedRecipe::canonical_text() const {
  std::string result =
      text("resized/{} background={}", kResizedAlgorithmVersion, static_cast<int>(background));
  for (const Step& step : steps) {
    const Window crop = step.crop.value_or(Window{});
    result += text(" input={} crop={},{},{}x{} size={}x{} {}", step.input.value_or(-1), crop.top, crop.left,
                   crop.size.height, crop.size.width, step.size.height, step.size.width,
                   step.resampling.canonical_text());
  }
  return is_upright ? result : result + " as_stored";
}

ResizedRecipe parse_resized_recipe(Options& options) {
  const Value sizes = options.json("sizes");
  if (!sizes.is_array() || sizes.empty() || sizes.size() > ResizedRecipe::kMaxSizes) {
    fail(SHMT_INVALID_ARGUMENT, R"(the preset "resized" needs sizes: a list of 1 to {} [height, width])",
         ResizedRecipe::kMaxSizes);
  }
  const Backend backend = parse_backend(options);
  const Value filters = for_each_size(options, "resample", sizes.size());
  const Value crops = for_each_size(options, "crops", sizes.size());
  const Value inputs = for_each_size(options, "inputs", sizes.size());
  ResizedRecipe recipe{.background = parse_background(options),
                       .is_upright = options.flag("upright").value_or(true)};
  int64_t pixels = 0;
  for (int i = 0; i < std::ssize(sizes); ++i) {
    recipe.steps.push_back({parse_size(sizes[i]), parse_resample(filters[i], backend), parse_crop(crops[i]),
                            parse_input(inputs[i], i)});
    const Size size = recipe.steps.back().size;
    pixels += size.pixels();
    if (size.pixels() > kMaxImagePixels || pixels > ResizedRecipe::kMaxTotalPixels) {
      fail(SHMT_INVALID_ARGUMENT, "sizes asks for too many pixels; the limits are {} for one, and {} for all",
           kMaxImagePixels, ResizedRecipe::kMaxTotalPixels);
    }
  }
  return recipe;
}

}  // namespace shmt
