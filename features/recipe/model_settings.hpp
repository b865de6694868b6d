// The settings of one of transformers' processors, read as its class reads them.
#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "features/recipe/normalisation.hpp"
#include "features/recipe/options.hpp"
#include "features/recipe/resampling.hpp"
#include "libshm/base/json.hpp"

namespace shmt {

inline constexpr int kMaxSettingSide = 16384;

// A setting that is null counts as absent, and a flag that is absent as false. A value that transformers
// would refuse throws InvalidArgument, and one that only we do not reproduce throws Unsupported.
class ModelSettings {
 public:
  explicit ModelSettings(nlohmann::json values) : values_(std::move(values)) {}

  // The row of `classes` whose `names` have that name, less its suffix; or with no name, the row whose
  // `model_types` have the settings' one. The settings then get the row's `defaults`.
  template <typename Classes>
  const auto& choose_class(const Classes& classes, const std::string& name, std::string_view suffix,
                           const char* kind) {
    const std::string stem = name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : "";
    for (const auto& row : classes) {
      if (name.empty() ? has_word(row.model_types, text_of("model_type")) : has_word(row.names, stem)) {
        const std::string_view names = row.names;
        class_stem_ = name.empty() ? names.substr(0, names.find(' ')) : stem;
        class_name_ = class_stem_ + std::string(suffix);
        add_defaults(row.defaults);
        return row;
      }
    }
    refuse_class(name, kind);
  }
  // Whether the chosen class is one of these, which are named as in its row.
  bool is_class(std::string_view names) const { return has_word(names, class_stem_); }
  void add_defaults(std::string_view json);
  void reset(const std::string& name) { values_[name] = defaults_[name]; }
  // The settings that the model's processor passes at each call replace the saved ones. Then so does each
  // option that has the name of a setting of the class.
  void override_with(Options& options, const char* kind);
  // Of the processor around this part: as the settings name it, or else by their model_type. It may be empty.
  std::string processor_class() const;
  // Throws if a step is switched on that the class's defaults do not list.
  void refuse_other_steps() const;
  [[noreturn]] void refuse(const std::string& name) const;

  bool has(const std::string& name) const { return values_.contains(name) && !values_[name].is_null(); }
  bool equals(const std::string& name, const nlohmann::json& value) const {
    return has(name) && values_[name] == value;
  }
  // Whether the class has such a setting. A saved one that it lacks has no effect.
  bool knows(const std::string& name) const { return defaults_.contains(name); }
  bool is_default(const std::string& name) const { return equals(name, defaults_[name]); }
  bool is_list(const std::string& name) const { return has(name) && values_[name].is_array(); }
  std::string text_of(const std::string& name) const;  // empty if absent
  bool flag(const std::string& name) const;
  double number(const std::string& name, double min, double max) const;
  int integer(const std::string& name, int min, int max) const;

  // The keys of a size, such as "height,width", and their values in that order.
  struct Sizes {
    std::string keys;
    int64_t first = 0;
    int64_t second = 0;
  };
  Sizes sizes(const std::string& name, bool number_is_square, int64_t max) const;

  Resampling resampling(Backend backend) const;
  Normalisation normalisation(Backend backend) const;
  PatchFormat patch_format(PatchOrder order) const;
  // Qwen's bounds on the area, from "size" and from the older min_pixels and max_pixels.
  std::pair<int64_t, int64_t> area_bounds() const;

  static bool has_word(std::string_view words, const std::string& word);

 private:
  [[noreturn]] void refuse_class(const std::string& name, const char* kind) const;
  [[noreturn]] void fail_value(const std::string& name, std::string_view expected) const;
  void replace(const std::function<nlohmann::json(const std::string&)>& given_for);
  std::array<float, 3> channels(const std::string& name) const;

  nlohmann::json values_;
  nlohmann::json defaults_ = nlohmann::json::object();
  std::string class_stem_;
  std::string class_name_;
};

}  // namespace shmt
