// Typed access to the JSON object that a client sends as a recipe.
#pragma once

#include <shmtensor/shmtensor.h>

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace shmt {

inline constexpr double kMaxOptionSeconds = 1e9;

// Each getter gives nullopt for an option that is absent or null, and throws InvalidArgument for a value of
// the wrong type or outside the inclusive range.
class Options {
 public:
  explicit Options(std::string_view json);

  std::optional<bool> flag(const std::string& name);
  std::optional<int64_t> integer(const std::string& name, int64_t min, int64_t max);
  std::optional<std::vector<int64_t>> integers(const std::string& name, int64_t min, int64_t max);
  std::optional<double> number(const std::string& name, double min, double max);
  std::optional<std::string> choice(const std::string& name, const std::vector<std::string_view>& choices);
  std::optional<shmt_dtype> float_dtype(const std::string& name);
  std::optional<shmt_dtype> pixel_dtype(const std::string& name);  // also uint8
  // Throws if the option `name` was given with one of the `others`.
  void exclude(const std::string& name, std::initializer_list<const char*> others) const;

  // Null if absent.
  nlohmann::json json(const std::string& name);
  // Whether the option "preset" is a model's settings, and no name.
  bool has_model_settings() { return json("preset").is_object(); }
  bool has(const std::string& name) const { return values_.contains(name); }
  // Whether it was given as null, which the getters take for absent.
  bool is_null(const std::string& name) const { return nulls_.contains(name); }
  // The row of `presets` that the option "preset" names. It must be given.
  const auto& preset(const auto& presets) {
    std::vector<std::string_view> names;
    names.reserve(presets.size());
    for (const auto& row : presets) names.push_back(row.name);
    return presets.at(preset_number(names));
  }
  // The options "start", which is 0 if absent, and "end".
  std::pair<double, std::optional<double>> time_range();
  // The option "track".
  std::optional<int> track();

  // The options that no getter has asked for. They then count as known.
  nlohmann::json take_rest();
  // Throws if an option was given that no getter asked for.
  void reject_unknown() const;

 private:
  using IsType = bool (nlohmann::json::*)() const;

  template <typename T>
  std::optional<T> take(const std::string& name, IsType is_type, const char* expected);

  size_t preset_number(const std::vector<std::string_view>& names);

  nlohmann::json values_ = nlohmann::json::object();
  std::set<std::string> nulls_;
  std::set<std::string> known_;
};

}  // namespace shmt
