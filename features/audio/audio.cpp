#include <cstring>
#include <nlohmann/json.hpp>

#include "features/audio/clip.hpp"
#include "features/audio/log_mel.hpp"
#include "features/audio/samples.hpp"
#include "features/compute.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

void put_scalar(int64_t value, std::byte* out) { std::memcpy(out, &value, sizeof value); }

// How a preset frames a clip.
struct MelFraming {
  MelFraming(const AudioPreset& preset, int64_t length) {
    using audio::kHop;
    const int64_t padded = preset.window_seconds > 0 ? int64_t{preset.window_seconds} * kAudioRate : length;
    frames = std::min((length + kHop - 1) / kHop, padded / kHop);
    shape = {preset.mels, padded, preset.emits_padding ? padded / kHop : frames};
    tokens = preset.tokens(frames);
  }

  audio::LogMelShape shape{};
  int64_t frames;
  int64_t tokens;
};

// Returns the buffers of `specs`. The spatial tensors follow them, and are written here.
std::vector<std::byte*> allocate_with_spatial(std::vector<TensorSpec> specs, const audio::Clip& clip,
                                              const AudioRecipe& recipe, Output& output) {
  if (!recipe.spatial) return output.allocate(specs);
  const int64_t length = std::ssize(clip.mono());
  const size_t first = specs.size();
  specs.push_back({"spatial_audio", recipe.dtype, {clip.channels(), length}});
  specs.push_back({"spatial_audio_length", SHMT_INT64, {}});
  std::vector<std::byte*> buffers = output.allocate(specs);
  const size_t row_bytes = length * dtype_size(recipe.dtype);
  for (int channel = 0; channel < clip.channels(); ++channel)
    audio::store_samples(clip.channel(channel), recipe.dtype, buffers[first] + channel * row_bytes);
  put_scalar(length, buffers[first + 1]);
  return buffers;
}

void write_log_mel(const audio::Clip& clip, const AudioRecipe& recipe, Output& output) {
  const MelFraming framing(recipe.preset, std::ssize(clip.mono()));
  const std::vector<std::byte*> buffers =
      allocate_with_spatial({{"input_features", recipe.dtype, {framing.shape.mels, framing.shape.width}},
                             {"feature_length", SHMT_INT64, {}},
                             {"audio_token_length", SHMT_INT64, {}}},
                            clip, recipe, output);
  audio::log_mel(clip.mono(), framing.shape, recipe.dtype, buffers[0]);
  put_scalar(framing.frames, buffers[1]);
  put_scalar(framing.tokens, buffers[2]);
}

void write_waveform(const audio::Clip& clip, const AudioRecipe& recipe, Output& output) {
  std::byte* values = allocate_with_spatial({{"input_values", recipe.dtype, {std::ssize(clip.mono())}}}, clip,
                                            recipe, output)[0];
  if (recipe.normalize) return audio::store_normalized(clip.mono(), recipe.dtype, values);
  audio::store_samples(clip.mono(), recipe.dtype, values);
}

std::vector<std::string> warnings_of(const audio::Source& source, const AudioRecipe& recipe, int64_t length) {
  // In a healthy file, an encoder's delay shifts the sound by less than this.
  constexpr double kNotableSeconds = 0.15;
  std::vector<std::string> warnings;
  if (source.damage)
    warnings.push_back(text("the file is damaged, and sound may be missing: {}", *source.damage));
  if (!recipe.align && std::abs(source.start) > kNotableSeconds) {
    warnings.push_back(
        text("the sound starts {:.2f} s {} the picture (the option align puts it on the video's clock)",
             std::abs(source.start), source.start > 0 ? "after" : "before"));
  }
  if (length == 0) {
    warnings.emplace_back("the clip has no samples");
  } else if (!recipe.preset.is_waveform() && MelFraming(recipe.preset, length).tokens == 0) {
    warnings.push_back(text("the clip is too short to give a token: it has {} samples", length));
  }
  return warnings;
}

std::string compute_from(audio::Source& source, const AudioRecipe& recipe, Output& output) {
  const audio::Clip clip(source, recipe);
  if (recipe.preset.is_waveform()) {
    write_waveform(clip, recipe, output);
  } else {
    write_log_mel(clip, recipe, output);
  }
  return nlohmann::json{{"truncated", clip.truncated()},
                        {"warnings", warnings_of(source, recipe, std::ssize(clip.mono()))},
                        {"source_rate", source.rate},
                        {"source_channels", source.channels},
                        {"source_start", rounded_seconds(source.start)}}
      .dump();
}

}  // namespace

std::string compute(const MediaFile& file, const AudioRecipe& recipe, Output& output) {
  FileBytes bytes(file.fd);
  audio::Framing framing = audio::inspect_framing(bytes);
  if (recipe.track > 0) framing.suits_sndfile = false;  // libsndfile's formats have only one track
  try {
    if (const auto source = audio::open_with_sndfile(bytes, framing))
      return compute_from(*source, recipe, output);
  } catch (const audio::DecodingStopped& stop) {
    framing.damage = stop.what();
  }
  return compute_from(*audio::open_with_ffmpeg(file.fd, framing, recipe), recipe, output);
}

}  // namespace shmt
