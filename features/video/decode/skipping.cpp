#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>

#include "features/video/decode/job.hpp"
#include "features/video/decode/run_decoder.hpp"
#include "features/video/paint/painter.hpp"
#include "features/video/sampling/shift.hpp"

namespace shmt::video {
namespace {

// Each thread has its own decoder and frames, so larger pictures get fewer.
int thread_limit(Size picture) {
  constexpr int64_t kPixelsAtOnce = int64_t{4} * 1920 * 1088;
  return static_cast<int>(std::clamp<int64_t>(kPixelsAtOnce / picture.pixels(), 2, 16));
}

// The runs do not depend on the number of threads, and so neither does the result.
std::vector<Run> plan_runs(const Timeline& timeline, std::span<const int64_t> frames) {
  std::vector<Run> runs;
  while (!frames.empty()) {
    const size_t entry = timeline.entry_for(frames.front());
    const auto end =
        std::ranges::find_if(frames, [&](int64_t frame) { return timeline.entry_for(frame) != entry; });
    runs.push_back({entry, {frames.begin(), end}});
    frames = {end, frames.end()};
  }
  return runs;
}

// The calling thread decodes the first frame and lays out the canvas; only then do helpers join it.
class Team {
 public:
  Team(const Job& job, const Sampling& sampling) : job_(job), sampling_(sampling), needed_(sampling.frames) {
    needed_.push_back(0);
    std::ranges::sort(needed_);
    needed_.erase(std::unique(needed_.begin(), needed_.end()), needed_.end());
    runs_ = plan_runs(job.timeline, needed_);
  }

  ~Team() { abandoned_ = true; }

  std::optional<Orientation> decode(std::unique_ptr<Source> source) {
    RunDecoder decoder(job_.fd, job_.timeline, std::move(source));
    std::optional<Painter> painter;
    work(decoder, [&](const AVFrame& frame, int64_t index) {
      if (!painter) {
        const Canvas& canvas = canvas_.emplace(job_.recipe, sampling_, size_of(frame),
                                               orientation_of(frame, job_.timeline.orientation), job_.output);
        start_helpers(canvas);
        painter.emplace(canvas);
      }
      painter->paint(frame, index);
    });
    for (std::future<void>& helper : helpers_) helper.get();
    if (abandoned_ || !canvas_) return std::nullopt;
    return canvas_->orientation;
  }

 private:
  void work(RunDecoder& decoder, const RunDecoder::Take& take) {
    for (size_t run = 0; !abandoned_ && (run = next_run_++) < runs_.size();) {
      if (!decoder.decode(runs_[run], take)) abandoned_ = true;
    }
  }

  void help(const Canvas& canvas) {
    RunDecoder decoder(job_.fd, job_.timeline);
    Painter painter(canvas);
    work(decoder, [&](const AVFrame& frame, int64_t index) { painter.paint(frame, index); });
  }

  void start_helpers(const Canvas& canvas) {
    const int threads =
        std::min({job_.output.cores(), thread_limit(canvas.upright), static_cast<int>(runs_.size())});
    for (int started = 1; started < threads; ++started) {
      try {
        helpers_.push_back(std::async(std::launch::async, [this, &canvas] { help(canvas); }));
      } catch (const std::system_error&) {
        return;  // the threads that there are do all the runs
      }
    }
  }

  const Job& job_;
  const Sampling& sampling_;
  std::vector<int64_t> needed_;  // the sampled frames and frame 0
  std::vector<Run> runs_;
  std::optional<Canvas> canvas_;
  std::atomic<size_t> next_run_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::vector<std::future<void>> helpers_;  // last, so that they are waited for first
};

}  // namespace

std::optional<Report> decode_skipping(const Job& job, std::unique_ptr<Source> source) {
  const Timeline& timeline = job.timeline;
  if (!timeline.trusted) return std::nullopt;
  Sampling sampling = sample_frames(job.recipe, timeline.clock);
  if (job.recipe.max_shift > 0) shift_to_cheaper_frames(sampling, timeline, job.recipe.max_shift);
  const std::optional<Orientation> orientation = Team(job, sampling).decode(std::move(source));
  if (!orientation) return std::nullopt;
  return Report{std::move(sampling), std::nullopt, *orientation, {}};
}

std::optional<Survey> survey_first_frame(int fd, const Timeline& timeline, std::unique_ptr<Source> source) {
  if (!timeline.trusted) return std::nullopt;
  constexpr std::array<int64_t, 1> kFirst{0};
  Survey survey;
  const auto measure = [&](const AVFrame& frame, int64_t) {
    survey.pixel_format = static_cast<AVPixelFormat>(frame.format);
    survey.upright = orientation_of(frame, timeline.orientation).apply(size_of(frame));
  };
  RunDecoder decoder(fd, timeline, std::move(source));
  return decoder.decode({timeline.entry_for(0), kFirst}, measure) ? std::optional(survey) : std::nullopt;
}

}  // namespace shmt::video
