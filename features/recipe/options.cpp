#include "features/recipe/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "libshm/base/error.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/limits.hpp"
#include "libshm/format/presets.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {
namespace {

// The lists that hold more than numbers. They are read with json().
constexpr std::array<std::string_view, 3> kNestedOptions{"sizes", "crops", "inputs"};

}  // namespace

Options::Options(std::string_view json) {
  const auto parsed = parse_json(json, {"the recipe", kMaxRecipeBytes, kMaxSettingsDepth + 1});
  if (!parsed.is_object()) {
    fail(SHMT_INVALID_ARGUMENT, R"(a recipe is a JSON object, such as {{"preset": "qwen2.5-omni"}})");
  }
  for (const auto& [name, value] : parsed.items()) {
    if (value.is_number()) {
      values_[name] = value.get<double>();
    } else if (value.is_array() && std::ranges::all_of(value, &nlohmann::json::is_number)) {
      values_[name] = value.get<std::vector<double>>();
    } else if (value.is_array() && std::ranges::count(kNestedOptions, name) == 0) {
      fail(SHMT_INVALID_ARGUMENT, "option {} must be a number, a list of numbers, a text, true or false",
           quote(name));
    } else if (value.is_null()) {
      nulls_.insert(name);
    } else {
      values_[name] = value;
    }
  }
}

nlohmann::json Options::json(const std::string& name) {
  known_.insert(name);
  return values_.value(name, nlohmann::json());
}

template <typename T>
std::optional<T> Options::take(const std::string& name, IsType is_type, const char* expected) {
  const nlohmann::json value = json(name);
  if (value.is_null()) return std::nullopt;
  if ((value.*is_type)()) return value.get<T>();
  fail(SHMT_INVALID_ARGUMENT, "option {} must be {}", name, expected);
}

std::optional<bool> Options::flag(const std::string& name) {
  return take<bool>(name, &nlohmann::json::is_boolean, "true or false");
}

std::optional<double> Options::number(const std::string& name, double min, double max) {
  const auto value = take<double>(name, &nlohmann::json::is_number, "a number");
  if (value && (*value < min || *value > max)) {
    fail(SHMT_INVALID_ARGUMENT, "option {} is {}, but must be from {} to {}", name, *value, min, max);
  }
  return value;
}

std::optional<int64_t> Options::integer(const std::string& name, int64_t min, int64_t max) {
  const auto value = number(name, static_cast<double>(min), static_cast<double>(max));
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) fail(SHMT_INVALID_ARGUMENT, "option {} must be a whole number", name);
  return static_cast<int64_t>(*value);
}

std::optional<std::vector<int64_t>> Options::integers(const std::string& name, int64_t min, int64_t max) {
  const auto values = take<std::vector<double>>(name, &nlohmann::json::is_array, "a list of whole numbers");
  if (!values) return std::nullopt;
  for (const double value : *values) {
    if (value != std::floor(value) || value < static_cast<double>(min) || value > static_cast<double>(max))
      fail(SHMT_INVALID_ARGUMENT, "option {} holds {}, but takes whole numbers from {} to {}", name, value,
           min, max);
  }
  return std::vector<int64_t>(values->begin(), values->end());
}

std::optional<std::string> Options::choice(const std::string& name,
                                           const std::vector<std::string_view>& choices) {
  auto value = take<std::string>(name, &nlohmann::json::is_string, "a text");
  if (value && std::ranges::find(choices, *value) == choices.end()) {
    fail(SHMT_INVALID_ARGUMENT, "unknown {} {} (known: {})", name, quote(*value),
         fmt::format("{}", fmt::join(choices, ", ")));
  }
  return value;
}

std::optional<shmt_dtype> Options::float_dtype(const std::string& name) {
  const auto value = choice(name, {"float32", "float16", "bfloat16"});
  return value ? parse_dtype(*value) : std::nullopt;
}

std::optional<shmt_dtype> Options::pixel_dtype(const std::string& name) {
  const auto value = choice(name, {"float32", "float16", "bfloat16", "uint8"});
  return value ? parse_dtype(*value) : std::nullopt;
}

void Options::exclude(const std::string& name, std::initializer_list<const char*> others) const {
  for (const char* other : others) {
    if (has(name) && has(other))
      fail(SHMT_INVALID_ARGUMENT, "option {} leaves nothing for {} to decide: drop one of them", name, other);
  }
}

size_t Options::preset_number(const std::vector<std::string_view>& names) {
  const auto name = choice("preset", names);
  if (!name) fail(SHMT_INVALID_ARGUMENT, "the recipe needs a preset, such as {}", names.front());
  return std::ranges::find(names, *name) - names.begin();
}

std::pair<double, std::optional<double>> Options::time_range() {
  const double start = std::abs(number("start", 0, kMaxOptionSeconds).value_or(0));  // -0.0 is 0
  const auto end = number("end", 0, kMaxOptionSeconds);
  if (end && *end <= start) fail(SHMT_INVALID_ARGUMENT, "end ({} s) must be after start ({} s)", *end, start);
  return {start, end};
}

std::optional<int> Options::track() { return integer("track", 0, INT_MAX); }

nlohmann::json Options::take_rest() {
  nlohmann::json rest = nlohmann::json::object();
  for (const auto& [name, value] : values_.items()) {
    if (known_.insert(name).second) rest[name] = value;
  }
  return rest;
}

void Options::reject_unknown() const {
  for (const auto& [name, value] : values_.items()) {
    if (!known_.contains(name)) {
      fail(SHMT_INVALID_ARGUMENT, "unknown option {} (known: {})", quote(name),
           fmt::format("{}", fmt::join(known_, ", ")));
    }
  }
}

}  // namespace shmt
