// A recipe's preset is a built-in name, else a model's folder, or a model's settings.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace shmt {

// The built-in names of audio, video and images. Such a name wins over a folder of the same name.
inline constexpr std::array<std::string_view, 11> kBuiltInPresets{
    "frame-cache", "qwen2-audio", "qwen2-vl", "qwen2.5-omni", "qwen2.5-vl",      "qwen3-omni",
    "qwen3-vl",    "resized",     "waveform", "whisper",      "whisper-large-v3"};

// How deep a model's settings may nest. A recipe that holds them has one level more.
inline constexpr size_t kMaxSettingsDepth = 16;

// The recipe with a folder replaced by the settings of its processor for this kind, found as transformers
// finds them. The daemon opens no paths, so its clients do this. Throws InvalidArgument.
std::string with_model_settings(std::string_view kind, std::string recipe);

}  // namespace shmt
