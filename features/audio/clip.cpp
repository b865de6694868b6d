#include "features/audio/clip.hpp"

#include <utility>

#include "features/audio/log_mel.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt::audio {
namespace {

constexpr uint64_t kMaxRecycledBytes = 32 * kMiB;
constexpr int64_t kEndless = int64_t{1} << 56;
constexpr int64_t kMostStatedFrames = int64_t{1} << 48;  // so that no change of rate overflows

thread_local std::vector<Track> recycled;

void check_format(const Source& source, const AudioRecipe& recipe) {
  if (source.channels < 1 || source.channels > kMaxAudioChannels) {
    fail(SHMT_BAD_MEDIA, "the sound has {} channels; from 1 to {} are supported", source.channels,
         kMaxAudioChannels);
  }
  check_sample_rate(source.rate);
  if (recipe.channel && *recipe.channel >= source.channels) {
    fail(SHMT_INVALID_ARGUMENT, "option channel is {}, but the file's channels are numbered 0 to {}",
         *recipe.channel, source.channels - 1);
  }
}

// A clip is cut at max_seconds, or refused where it outgrows what the model takes.
int64_t most_samples(const AudioRecipe& recipe) {
  const AudioPreset& preset = recipe.preset;
  const bool must_fit = preset.window_seconds > 0 && !preset.has_long_form && !recipe.splits;
  return std::min(recipe.max_samples.value_or(kEndless), must_fit ? preset.window_samples() : kEndless);
}

// Nothing is wrong with the file, so this is no BadMedia, which a caller might pass over.
[[noreturn]] void refuse_long_clip(const AudioPreset& preset) {
  fail(SHMT_INVALID_ARGUMENT,
       "the sound is longer than the {0} s that {1} takes (split=True gives all of it in pieces, and "
       "max_seconds={0} only its start)",
       preset.window_seconds, preset.name);
}

}  // namespace

Clip::~Clip() {
  uint64_t bytes = 0;
  for (Track& track : tracks_) {
    track.resize(0);
    bytes += track.capacity() * sizeof(float);
  }
  if (bytes <= kMaxRecycledBytes) recycled = std::move(tracks_);
}

Clip::Clip(Source& source, const AudioRecipe& recipe)
    : recipe_(recipe), channels_(source.channels), tracks_(std::exchange(recycled, {})) {
  check_format(source, recipe);
  for (int index = 0; recipe.spatial && index < channels_; ++index) picks_.emplace_back(index);
  if (recipe.spatial && (recipe.channel || channels_ == 1)) {
    mono_track_ = recipe.channel.value_or(0);
  } else {
    mono_track_ = picks_.size();
    picks_.push_back(recipe.channel);
  }
  if (tracks_.size() < picks_.size()) tracks_.resize(picks_.size());

  // Both are rounded down, as librosa.load does with its offset and duration.
  const auto first = static_cast<int64_t>(recipe.start * source.rate);
  const auto count = recipe.end ? static_cast<int64_t>((*recipe.end - recipe.start) * source.rate) : kEndless;
  if (source.stated_frames) {
    const int64_t frames = std::clamp<int64_t>(*source.stated_frames - first, 0, count);
    check_decoded(frames, source.rate);
    check_length(resampled_length(std::min(frames, kMostStatedFrames), source.rate, recipe.rate));
  }
  decode(source, first, count);
}

void Clip::check_length(int64_t samples) const {
  const int64_t kept = std::min(samples, most_samples(recipe_));
  const int64_t limit = kMaxClipSamples / (recipe_.spatial ? channels_ : 1);
  if (kept <= limit) return;
  fail(SHMT_BAD_MEDIA,
       "the sound is longer than the limit of {} s{} (choose a part with start, end or max_seconds)",
       limit / recipe_.rate, recipe_.spatial ? text(" for {} spatial channels", channels_) : "");
}

void Clip::check_decoded(int64_t frames, int rate) const {
  if (recipe_.max_decoded_seconds && static_cast<double>(frames) / rate > *recipe_.max_decoded_seconds)
    fail(SHMT_BAD_MEDIA, "the sound is longer than max_decoded_seconds, {}", *recipe_.max_decoded_seconds);
  if (recipe_.max_decoded_samples && frames > *recipe_.max_decoded_samples / channels_)
    fail(SHMT_BAD_MEDIA, "the sound has more samples than max_decoded_samples, {}",
         *recipe_.max_decoded_samples);
}

void Clip::decode(Source& source, int64_t first, int64_t count) {
  const std::span tracks(tracks_.data(), picks_.size());
  const int64_t max_samples = most_samples(recipe_);
  const bool resamples = source.rate != recipe_.rate;
  while (resamples && resamplers_.size() < tracks.size())
    resamplers_.push_back(make_resampler(recipe_.resampling, source.rate, recipe_.rate));

  // One sample beyond the maximum shows that there is more.
  position_ = first > 0 ? source.seek(first) : 0;
  while (position_ < first + count && tracks.front().size() <= max_samples) {
    const int64_t left = first + count - position_;
    const int64_t skip = std::max<int64_t>(first - position_, 0);
    const Block block =
        source.read(resamples ? left : std::min(left, skip + max_samples + 1 - tracks.front().size()));
    if (block.frames == 0) break;
    position_ += block.frames;
    if (const int64_t frames = std::min(block.frames, left) - skip; frames > 0) {
      check_decoded(position_ - first, source.rate);
      check_length(tracks.front().size() + (resamples ? 0 : frames));
      append(block.slice(skip, frames));
    }
  }
  source.finish();
  if (position_ <= first && count > 0) {
    if (!source.damage.empty())
      fail(SHMT_BAD_MEDIA, "the file is damaged, and no sound can be read: {}", source.damage.front());
    if (first > 0) {
      fail(SHMT_INVALID_ARGUMENT, "option start is {}, but the sound ends at {:.3f} s", recipe_.start,
           static_cast<double>(position_) / source.rate);
    }
  }

  for (size_t i = 0; i < resamplers_.size(); ++i) resamplers_[i]->finish(tracks[i]);
  check_length(tracks.front().size());
  truncated_ = tracks.front().size() > max_samples;
  if (truncated_ && recipe_.max_samples != max_samples) refuse_long_clip(recipe_.preset);
  for (Track& track : tracks) track.resize(std::min(track.size(), max_samples));
}

void Clip::append(const Block& block) {
  for (size_t i = 0; i < picks_.size(); ++i) {
    Track& track = tracks_[i];
    float* out = resamplers_.empty() ? track.room_for(block.frames) : resamplers_[i]->input(block.frames);
    if (!draw_channel(block, picks_[i], out)) {
      fail(SHMT_BAD_MEDIA, "the sound has samples that are NaN, infinite or beyond {:g} (repair the file)",
           kMaxAmplitude);
    }
    if (resamplers_.empty()) {
      track.resize(track.size() + block.frames);
    } else {
      resamplers_[i]->feed(block.frames, track);
    }
  }
}

}  // namespace shmt::audio
