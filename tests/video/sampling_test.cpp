#include "features/video/sampling/sampling.hpp"
#include "features/recipe/options.hpp"

#include <doctest/doctest.h>

#include "libshm/base/error.hpp"

using namespace shmt;
using namespace shmt::video;

namespace {

VideoRecipe frame_cache() {
  Options options(R"({"preset": "frame-cache"})");
  return parse_video_recipe(options);
}

}  // namespace

TEST_CASE("indices round as float32 with a fused multiply-add does") {
  CHECK(sample_frames(frame_cache(), {74884, 30}).frames.at(106) == 66703);
  CHECK(sample_frames(frame_cache(), {77139, 30}).frames.at(103) == 66766);
}

TEST_CASE("short videos give at least a pair of frames") {
  CHECK(sample_frames(frame_cache(), {1, 30}).frames == std::vector<int64_t>{0, 0});
  CHECK(sample_frames(frame_cache(), {3, 30}).frames == std::vector<int64_t>{0, 2});
  CHECK(sample_frames(frame_cache(), {10, 30}).frames == std::vector<int64_t>{0, 3, 6, 9});
}

TEST_CASE("a time range includes both ends") {
  VideoRecipe recipe = frame_cache();
  recipe.start = 1;
  recipe.end = 4;
  const Sampling sampling = sample_frames(recipe, {100, 10});
  CHECK(sampling.frames == std::vector<int64_t>{10, 20, 30, 40});
  CHECK(sampling.fps == 4.0 / 31 * 10);
  CHECK_THROWS_AS(sample_frames(recipe, FrameClock(10, 10)), Error);
}

TEST_CASE("sizes are multiples of the factor within the pixel budget") {
  CHECK(fit_frames(frame_cache(), {720, 1280}, 4).whole == Size{336, 588});
  CHECK(fit_frames(frame_cache(), {270, 480}, 4).whole == Size{280, 476});
  CHECK(fit_frames(frame_cache(), {350, 490}, 4).whole == Size{336, 504});
  CHECK(fit_frames(frame_cache(), {471, 471}, 4).whole == Size{420, 420});
  CHECK(fit_frames(frame_cache(), {40, 8000}, 4).whole == Size{28, 6328});
  CHECK_THROWS_AS(fit_frames(frame_cache(), {40, 8001}, 4), Error);
}
