#include "features/audio/audio.hpp"

#include <cstring>
#include <nlohmann/json.hpp>

#include "features/audio/clip.hpp"
#include "features/audio/log_mel.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

void put_scalar(int64_t value, std::byte* out) { std::memcpy(out, &value, sizeof value); }

std::string compute_from(audio::Source& source, const AudioRecipe& recipe, Output& output) {
  using audio::kHop;
  const audio::Clip clip(source, recipe);

  const AudioPreset& preset = recipe.preset;
  const int64_t length = std::ssize(clip.mono());
  const int64_t padded = preset.window_seconds > 0 ? int64_t{preset.window_seconds} * kAudioRate : length;
  const int64_t frames = std::min((length + kHop - 1) / kHop, padded / kHop);
  const int64_t width = preset.emits_padding ? padded / kHop : frames;
  const int64_t tokens = preset.tokens(frames);

  std::vector<TensorSpec> specs{{"input_features", recipe.dtype, {preset.mels, width}},
                                {"feature_length", SHMT_INT64, {}},
                                {"audio_token_length", SHMT_INT64, {}}};
  if (recipe.spatial) {
    specs.push_back({"spatial_audio", recipe.dtype, {source.channels, length}});
    specs.push_back({"spatial_audio_length", SHMT_INT64, {}});
  }
  const std::vector<std::byte*> buffers = output.allocate(specs);
  audio::log_mel(clip.mono(), {preset.mels, padded, width}, recipe.dtype, buffers[0]);
  put_scalar(frames, buffers[1]);
  put_scalar(tokens, buffers[2]);
  if (recipe.spatial) {
    const size_t row_bytes = length * dtype_size(recipe.dtype);
    for (int channel = 0; channel < source.channels; ++channel) {
      audio::store_samples(clip.channel(channel), recipe.dtype, buffers[3] + channel * row_bytes);
    }
    put_scalar(length, buffers[4]);
  }

  std::vector<std::string> warnings;
  if (source.damage)
    warnings.push_back(text("the file is damaged, and sound may be missing: {}", *source.damage));
  if (length == 0) {
    warnings.emplace_back("the clip has no samples");
  } else if (tokens == 0) {
    warnings.push_back(text("the clip is too short to give a token: it has {} samples", length));
  }
  return nlohmann::json{{"truncated", clip.truncated()},
                        {"warnings", warnings},
                        {"source_rate", source.rate},
                        {"source_channels", source.channels}}
      .dump();
}

}  // namespace

std::string compute(int fd, const AudioRecipe& recipe, Output& output) {
  audio::FileBytes file(fd);
  audio::Framing framing = audio::inspect_framing(file);
  try {
    if (const auto source = audio::open_with_sndfile(file, framing))
      return compute_from(*source, recipe, output);
  } catch (const audio::DecodingStopped& stop) {
    framing.damage = stop.what();
  }
  return compute_from(*audio::open_with_ffmpeg(fd, framing), recipe, output);
}

}  // namespace shmt
