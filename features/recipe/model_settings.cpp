#include "features/recipe/model_settings.hpp"

#include <algorithm>
#include <cmath>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

using Setting = nlohmann::json;

// The processors that do not leave their parts to the saved settings.
struct WholeProcessor {
  std::string_view name;
  std::string_view model_type;
  std::string_view passed;  // by kind
};

constexpr std::string_view kPassesTiling = R"({"image": {"crop_to_patches": true}})";

constexpr std::array kWholeProcessors{
    WholeProcessor{"InternVLProcessor", "internvl", kPassesTiling},
    WholeProcessor{"AyaVisionProcessor", "aya_vision", kPassesTiling},
    WholeProcessor{"QianfanOCRProcessor", "qianfan_ocr", kPassesTiling},
    WholeProcessor{"GotOcr2Processor", "got_ocr2",
                   R"({"image": {"crop_to_patches": false, "min_patches": 1, "max_patches": 12}})"},
    WholeProcessor{"Qwen2_5OmniProcessor", "qwen2_5_omni",
                   R"({"video": {"size": {"shortest_edge": 100352, "longest_edge": 602112}}})"},
    WholeProcessor{"Qwen3OmniMoeProcessor", "qwen3_omni_moe",
                   R"({"video": {"size": {"shortest_edge": 131072, "longest_edge": 786432}}})"},
    WholeProcessor{"MiniMaxM3VLProcessor", "minimax_m3_vl", R"({"video": {"do_resize": false}})"},
    WholeProcessor{"Qwen2AudioProcessor", "qwen2_audio", "{}"},  // it counts tokens in its own way
};

bool is_whole(const Setting& value, int64_t min, int64_t max) {
  return value.is_number() && value >= min && value <= max && value == std::floor(value.get<double>());
}

}  // namespace

bool ModelSettings::has_word(std::string_view words, const std::string& word) {
  return !word.empty() && word.find(' ') == std::string::npos &&
         text(" {} ", words).find(" " + word + " ") != std::string::npos;
}

void ModelSettings::refuse_class(const std::string& name, const char* kind) const {
  if (!name.empty())
    fail(SHMT_UNSUPPORTED, "the processor class {} is not reproduced for {}", quote(name), kind);
  if (has("model_type"))
    fail(SHMT_UNSUPPORTED, "the processor of model type {} is not reproduced for {}",
         quote(text_of("model_type")), kind);
  fail(SHMT_UNSUPPORTED, "the settings name no processor class for {}, and no model_type", kind);
}

void ModelSettings::refuse(const std::string& name) const {
  fail(SHMT_UNSUPPORTED, "{} with {} {} is not reproduced", class_name_, printable(name.substr(0, 80)),
       printable(values_.value(name, Setting()).dump().substr(0, 120)));
}

void ModelSettings::fail_value(const std::string& name, std::string_view expected) const {
  fail(SHMT_INVALID_ARGUMENT, "the setting {} must be {}, and is {}", name, expected,
       printable(values_.value(name, Setting()).dump().substr(0, 120)));
}

void ModelSettings::add_defaults(std::string_view json) {
  const Setting defaults = parse_json(json, {});
  for (const auto& [name, value] : defaults.items()) {
    defaults_.emplace(name, value);
    values_.emplace(name, value);
  }
}

std::string ModelSettings::processor_class() const {
  if (has("processor_class")) return text_of("processor_class");
  const auto row = std::ranges::find(kWholeProcessors, text_of("model_type"), &WholeProcessor::model_type);
  return row != kWholeProcessors.end() ? std::string(row->name) : "";
}

void ModelSettings::override_with(Options& options, const char* kind) {
  const auto row = std::ranges::find(kWholeProcessors, processor_class(), &WholeProcessor::name);
  if (row != kWholeProcessors.end()) {
    const Setting passed = parse_json(row->passed, {}).value(kind, Setting::object());
    replace([&](const std::string& name) { return passed.value(name, Setting()); });
  }
  replace([&](const std::string& name) { return options.json(name); });
}

void ModelSettings::replace(const std::function<Setting(const std::string&)>& given_for) {
  if (!given_for("size").is_null()) {  // which the older settings would overrule
    values_.erase("min_pixels");
    values_.erase("max_pixels");
  }
  for (const auto& [name, value] : defaults_.items()) {
    if (const Setting given = given_for(name); !given.is_null()) values_[name] = given;
  }
}

void ModelSettings::refuse_other_steps() const {
  for (const auto& [name, value] : values_.items()) {
    const bool is_step = name.starts_with("do_") || name.starts_with("use_");
    if (is_step && !defaults_.contains(name) && !value.is_null() && value != false) refuse(name);
  }
}

std::string ModelSettings::text_of(const std::string& name) const {
  if (!has(name)) return {};
  if (!values_[name].is_string()) fail_value(name, "a text");
  return values_[name];
}

bool ModelSettings::flag(const std::string& name) const {
  if (has(name) && !values_[name].is_boolean()) fail_value(name, "true or false");
  return equals(name, true);
}

double ModelSettings::number(const std::string& name, double min, double max) const {
  if (!has(name) || !values_[name].is_number() || values_[name] < min || values_[name] > max)
    fail_value(name, text("a number from {} to {}", min, max));
  return values_[name];
}

int ModelSettings::integer(const std::string& name, int min, int max) const {
  if (!has(name) || !is_whole(values_[name], min, max))
    fail_value(name, text("a whole number from {} to {}", min, max));
  return values_[name];
}

ModelSettings::Sizes ModelSettings::sizes(const std::string& name, bool number_is_square, int64_t max) const {
  Setting size = values_.value(name, Setting());
  if (size.is_number() && number_is_square) size = Setting::array({size, size});
  if (size.is_number()) size = {{"shortest_edge", size}};
  if (size.is_array() && size.size() == 2) size = {{"height", size[0]}, {"width", size[1]}};
  if (!size.is_object()) fail_value(name, "a number, a pair or a dict of them");
  Sizes sizes;
  for (const auto& [key, value] : size.items()) {
    if (value.is_null()) continue;
    if (!is_whole(value, 1, max)) fail_value(name, text("whole numbers from 1 to {}", max));
    (sizes.keys.empty() ? sizes.first : sizes.second) = value;
    sizes.keys += (sizes.keys.empty() ? "" : ",") + key;
  }
  return sizes;
}

Resampling ModelSettings::resampling(Backend backend) const {
  if (const auto known = resampling_of(values_.value("resample", Setting()), backend)) return *known;
  refuse("resample");
}

std::array<float, 3> ModelSettings::channels(const std::string& name) const {
  Setting given = values_.value(name, Setting());
  if (given.is_array() && given.size() == 1) given = Setting(given[0]);
  if (given.is_number()) given = Setting::array({given, given, given});
  const auto is_modest = [](const Setting& value) {
    return value.is_number() && std::abs(value.get<double>()) < 1e9;
  };
  if (!given.is_array() || given.size() != 3 || !std::ranges::all_of(given, is_modest))
    fail_value(name, "one number or three");
  return given;
}

Normalisation ModelSettings::normalisation(Backend backend) const {
  if (!flag("do_normalize") && !flag("do_rescale")) return Normalisation::none();
  const double rescale = flag("do_rescale") ? number("rescale_factor", 1e-9, 1e9) : 1;
  // The PIL back end multiplies each level in float64, and does so before it normalises.
  const bool is_pillow = backend != Backend::kTorchvision;
  if (!flag("do_normalize")) return {.scale = is_pillow ? rescale : static_cast<float>(rescale)};
  const std::array<float, 3> deviation = channels("image_std");
  if (std::ranges::count(deviation, 0.0F) > 0) fail_value("image_std", "other than 0");
  if (is_pillow) return {.scale = rescale, .mean = channels("image_mean"), .deviation = deviation};
  return Normalisation::of(channels("image_mean"), deviation, rescale);
}

PatchFormat ModelSettings::patch_format(PatchOrder order) const {
  return {integer("patch_size", 1, 256), integer("merge_size", 1, 16), integer("temporal_patch_size", 1, 16),
          order};
}

std::pair<int64_t, int64_t> ModelSettings::area_bounds() const {
  constexpr int64_t kMostPixels = int64_t{1} << 40;
  Setting size = has("size") ? values_["size"] : defaults_["size"];
  if (!size.is_object()) refuse("size");
  for (const auto& [older, key] :
       {std::pair("min_pixels", "shortest_edge"), std::pair("max_pixels", "longest_edge")}) {
    if (defaults_.contains(older) && has(older)) size[key] = values_[older];
    if (!size.contains(key)) refuse("size");
    if (!is_whole(size[key], 1, kMostPixels))
      fail_value(has(older) ? older : "size", "a whole number of pixels");
  }
  return {size["shortest_edge"], size["longest_edge"]};
}

}  // namespace shmt
