#include <fmt/format.h>
#include <fmt/ranges.h>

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
    const int64_t padded = std::max(preset.window_samples(), length);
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

// With `split`, as long as the preset's window; else the whole clip is the one piece.
std::vector<std::span<const float>> pieces_of(std::span<const float> samples, const AudioRecipe& recipe) {
  const size_t longest = recipe.splits ? recipe.preset.window_samples() : samples.size();
  std::vector<std::span<const float>> pieces;
  do {
    pieces.push_back(samples.first(std::min(longest, samples.size())));
    samples = samples.subspan(pieces.back().size());
  } while (!samples.empty());
  return pieces;
}

void write_log_mel(const audio::Clip& clip, const AudioRecipe& recipe, Output& output) {
  const std::vector<std::span<const float>> pieces = pieces_of(clip.mono(), recipe);
  const audio::LogMelShape shape = MelFraming(recipe.preset, std::ssize(pieces.front())).shape;
  std::vector<TensorSpec> specs{{"input_features", recipe.dtype, {shape.mels, shape.width}},
                                {"feature_length", SHMT_INT64, {}},
                                {"audio_token_length", SHMT_INT64, {}}};
  const size_t piece_bytes = specs[0].nbytes();
  if (recipe.splits) {
    for (TensorSpec& spec : specs) spec.shape.insert(spec.shape.begin(), std::ssize(pieces));
  }
  const std::vector<std::byte*> buffers = allocate_with_spatial(std::move(specs), clip, recipe, output);
  for (size_t i = 0; i < pieces.size(); ++i) {
    const MelFraming framing(recipe.preset, std::ssize(pieces[i]));
    audio::log_mel(pieces[i], shape, recipe.dtype, buffers[0] + i * piece_bytes);
    put_scalar(framing.frames, buffers[1] + i * sizeof(int64_t));
    put_scalar(framing.tokens, buffers[2] + i * sizeof(int64_t));
  }
}

void write_waveform(const audio::Clip& clip, const AudioRecipe& recipe, Output& output) {
  constexpr int64_t kWindow = int64_t{30} * kAudioRate;
  const int64_t length = std::ssize(clip.mono());
  // The last frame holds only padding, unless the sound fills the window.
  const int64_t reach = std::min(length + 2 * audio::kFrameSamples, kWindow);
  const audio::LogMelShape shape{recipe.added_mels, kWindow, reach / audio::kHop};
  std::vector<TensorSpec> specs{{"input_values", recipe.dtype, {length}}};
  if (shape.mels > 0) specs.push_back({"input_features", recipe.dtype, {shape.mels, shape.width}});
  const std::vector<std::byte*> buffers = allocate_with_spatial(std::move(specs), clip, recipe, output);
  if (shape.mels > 0)
    audio::log_mel(clip.mono().first(std::min(length, kWindow)), shape, recipe.dtype, buffers[1]);
  if (recipe.normalize) return audio::store_normalized(clip.mono(), recipe.dtype, buffers[0]);
  audio::store_samples(clip.mono(), recipe.dtype, buffers[0]);
}

std::vector<std::string> warnings_of(const audio::Source& source, const audio::Clip& clip,
                                     const AudioRecipe& recipe, Damaged damaged) {
  std::vector<std::string> warnings = source.warnings;
  if (!source.damage.empty()) {
    warnings.insert(warnings.begin(), warn_or_refuse(damaged, fmt::format("the file is damaged: {}",
                                                                          fmt::join(source.damage, "; "))));
  }
  const bool is_late = source.start > audio::kNotableShiftSeconds && recipe.alignment == Alignment::kNone;
  const bool is_early =
      source.start < -audio::kNotableShiftSeconds && recipe.alignment != Alignment::kFillAndCut;
  if (is_late || is_early) {
    warnings.push_back(
        text("the sound starts {:.2f} s {} the picture (align=True puts it on the video's clock)",
             std::abs(source.start), is_late ? "after" : "before"));
  }
  const int64_t last = std::ssize(pieces_of(clip.mono(), recipe).back());
  if (last == 0) {
    warnings.emplace_back("the clip has no samples");
  } else if (!recipe.preset.is_waveform() && MelFraming(recipe.preset, last).tokens == 0) {
    warnings.push_back(text("the {} is too short to give a token: it has {} samples",
                            recipe.splits ? "last piece" : "clip", last));
  }
  return warnings;
}

std::string compute_from(audio::Source& source, const AudioRecipe& recipe, Damaged damaged, Output& output) {
  const audio::Clip clip(source, recipe);
  const std::vector<std::string> warnings = warnings_of(source, clip, recipe, damaged);
  const bool names_decoder = recipe.decoder != SoundDecoder::kAuto;
  if (names_decoder && !source.warnings.empty()) audio::refuse_as_decoder(source.warnings.front());
  if (recipe.preset.is_waveform()) {
    write_waveform(clip, recipe, output);
  } else {
    write_log_mel(clip, recipe, output);
  }
  nlohmann::json meta{{"truncated", clip.truncated()},
                      {"warnings", warnings},
                      {"source_rate", source.rate},
                      {"source_channels", source.channels},
                      {"source_start", rounded_seconds(source.start)}};
  if (names_decoder) meta["source_frames"] = clip.decoded_frames();
  if (source.vorbis_seconds) meta["vorbis_seconds"] = *source.vorbis_seconds;
  return meta.dump();
}

}  // namespace

std::string compute(const MediaFile& file, const AudioRecipe& recipe, Output& output) {
  FileBytes bytes(file.fd);
  audio::Framing framing = audio::inspect_framing(bytes);
  if (recipe.track > 0) framing.suits_sndfile = false;  // libsndfile's formats have only one track
  try {
    if (const auto source = audio::open_with_sndfile(bytes, framing, recipe))
      return compute_from(*source, recipe, file.damaged, output);
  } catch (const audio::DecodingStopped& stop) {
    framing.damage = stop.damage;
    framing.last_good_frame = stop.last_good_frame;
  }
  if (recipe.decoder == SoundDecoder::kSoundfile)
    audio::refuse_as_decoder("libsndfile does not read all of it");
  return compute_from(*audio::open_with_ffmpeg(file.fd, framing, recipe), recipe, file.damaged, output);
}

}  // namespace shmt
