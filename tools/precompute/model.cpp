#include "tools/precompute/model.hpp"

#include <array>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/paths.hpp"

namespace shmt::precompute {
namespace {

using Json = nlohmann::json;

struct Model {
  const char* preset;  // also part of the model's name
  const char* processor_class;
  int feature_size;
  int chunk_length;  // 0 where the processor does not use it
};

// The first that fits is taken.
constexpr std::array kModels{
    Model{"qwen2.5-omni", "Qwen2_5OmniProcessor", 128, 300},
    Model{"whisper-large-v3", "WhisperProcessor", 128, 30},
    Model{"whisper", "WhisperProcessor", 80, 30},
    Model{"qwen2-audio", "Qwen2AudioProcessor", 128, 30},
    Model{"qwen3-omni", "Qwen3OmniMoeProcessor", 128, 0},
};

std::string preset_of_config(const std::string& file) {
  std::ifstream in(file);
  if (!in) fail_errno("cannot read {}", quote(file));
  Json config;
  try {
    in >> config;
  } catch (const Json::exception& error) {
    fail(SHMT_INVALID_ARGUMENT, "{} is not valid JSON: {}", quote(file), printable(error.what()));
  }
  const auto get = [&](const char* key, const Json& fallback) {
    return config.contains(key) && !config[key].is_null() ? config[key] : fallback;
  };

  const Json fixed{{"feature_extractor_type", "WhisperFeatureExtractor"},
                   {"sampling_rate", 16000},
                   {"n_fft", 400},
                   {"hop_length", 160},
                   {"dither", 0},
                   {"padding_value", 0},
                   {"padding_side", "right"}};
  for (const auto& item : fixed.items()) {
    if (const Json given = get(item.key().c_str(), item.value()); given != item.value()) {
      fail(SHMT_INVALID_ARGUMENT, "{} has {} {}, but only {} is supported", quote(file), item.key(),
           printable(given.dump()), item.value().dump());
    }
  }
  for (const Model& model : kModels) {
    if (get("processor_class", model.processor_class) == model.processor_class &&
        get("feature_size", {}) == model.feature_size &&
        (model.chunk_length == 0 ? config.contains("processor_class")
                                 : get("chunk_length", 30) == model.chunk_length)) {
      return model.preset;
    }
  }
  fail(SHMT_INVALID_ARGUMENT, "no preset fits the processor_class, feature_size and chunk_length of {}",
       quote(file));
}

}  // namespace

std::string preset_of_model(const std::string& model_id) {
  if (std::filesystem::is_directory(model_id))
    return preset_of_config(model_id + "/preprocessor_config.json");
  const std::string name = lower_case(base_name(absolute_path(model_id)));
  for (const Model& model : kModels) {
    if (name.starts_with(model.preset)) return model.preset;
  }
  fail(SHMT_INVALID_ARGUMENT,
       "--model-id {} is neither a folder with a preprocessor_config.json, nor the name of a Qwen2.5-Omni, "
       "Qwen3-Omni, Qwen2-Audio or Whisper model",
       quote(model_id));
}

}  // namespace shmt::precompute
