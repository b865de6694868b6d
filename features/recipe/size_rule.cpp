#include "features/recipe/size_rule.hpp"

#include <algorithm>

#include "features/recipe/model_settings.hpp"
#include "libshm/base/error.hpp"

namespace shmt {

std::string SizeRule::canonical_text() const {
  const bool is_qwens = area == AreaRule::kQwen && blocks == 1;
  return text("size={}:{}:{}", static_cast<int>(kind), first, second) +
         (is_qwens ? "" : text(" area={}x{}", static_cast<int>(area), blocks));
}

SizeRule read_size(const ModelSettings& settings, std::initializer_list<SizeRule::Kind> allowed) {
  using enum SizeRule::Kind;
  if (!settings.flag("do_resize") || settings.equals("size", "source")) return {};
  const auto [keys, first, second] =
      settings.sizes("size", settings.flag("default_to_square"), kMaxSettingSide);
  SizeRule rule;
  if (keys == "height,width") rule = {kExact, first, second};
  if (keys == "max_height,max_width") rule = {kWithin, first, second};
  if (keys == "shortest_edge") rule = {kShortestEdge, first};
  if (keys == "longest_edge,shortest_edge") rule = {kShortestEdge, second, first};
  if (keys == "longest_edge") rule = {kLongestEdge, first};
  if (std::ranges::count(allowed, rule.kind) == 0) settings.refuse("size");
  return rule;
}

SizeRule read_plain_size(const ModelSettings& settings) {
  return read_size(settings,
                   {SizeRule::Kind::kExact, SizeRule::Kind::kWithin, SizeRule::Kind::kShortestEdge});
}

std::optional<Size> read_crop(const ModelSettings& settings) {
  if (!settings.flag("do_center_crop")) return std::nullopt;
  const auto [keys, height, width] = settings.sizes("crop_size", true, kMaxSettingSide);
  if (keys != "height,width") settings.refuse("crop_size");
  return Size{static_cast<int>(height), static_cast<int>(width)};
}

SizeRule read_area(const ModelSettings& settings, AreaRule rule) {
  const auto [least, most] = rule == AreaRule::kGlm5 ? std::pair<int64_t, int64_t>(
                                                           settings.integer("min_image_tokens", 1, INT32_MAX),
                                                           settings.integer("max_image_tokens", 1, INT32_MAX))
                                                     : settings.area_bounds();
  const int blocks =
      settings.knows("patch_expand_factor") ? settings.integer("patch_expand_factor", 1, 16) : 1;
  return {SizeRule::Kind::kArea, least, most, rule, blocks};
}

}  // namespace shmt
