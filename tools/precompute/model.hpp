#pragma once

#include <string>

namespace shmt::precompute {

// The audio preset for a folder that holds a preprocessor_config.json, or for a known model's name. Throws
// where no preset gives that model's features.
std::string preset_of_model(const std::string& model_id);

}  // namespace shmt::precompute
