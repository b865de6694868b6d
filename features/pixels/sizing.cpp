#include "features/pixels/sizing.hpp"

#include <algorithm>
#include <cmath>

#include "libshm/base/error.hpp"

namespace shmt {
namespace {

// Of a picture that is no higher than it is wide.
struct Edges {
  double shortest;
  double longest;
};

Edges fit_shortest_edge(Edges source, double shortest, double most_longest) {
  double exact = shortest;
  if (most_longest > 0 && source.longest / source.shortest * shortest > most_longest) {
    exact = most_longest * source.shortest / source.longest;
    shortest = std::rint(exact);
  }
  return shortest == source.shortest ? source
                                     : Edges{shortest, std::floor(exact * source.longest / source.shortest)};
}

// Idefics3's: the other edge is made even, and neither may pass 4096.
Size fit_longest_edge(double height, double width, double longest) {
  constexpr double kLongest = 4096;
  const auto scale_to = [&](double edge, double multiple) {
    const double aspect = width / height;
    const bool is_wide = width >= height;
    const double other = std::floor(is_wide ? edge / aspect : edge * aspect);
    (is_wide ? width : height) = edge;
    (is_wide ? height : width) = std::max(std::ceil(other / multiple) * multiple, 1.0);
  };
  scale_to(longest, 2);
  if (std::max(height, width) > kLongest) scale_to(kLongest, 1);
  return checked_size(height, width);
}

}  // namespace

Size checked_size(double height, double width) {
  if (std::min(height, width) < 1 || std::max(height, width) > kMaxImageSide ||
      height * width > kMaxImagePixels) {
    fail(SHMT_BAD_MEDIA,
         "the picture would be resized to {:.0f}x{:.0f}; the limits are 1 to {} on a side, and {} pixels "
         "(crop or pad it)",
         width, height, kMaxImageSide, kMaxImagePixels);
  }
  return {static_cast<int>(height), static_cast<int>(width)};
}

void check_interim_pixels(int64_t pixels, size_t resizes) {
  const int64_t limit = resizes > 1 ? 2 * kMaxImagePixels : kMaxImagePixels;
  if (pixels > limit) {
    fail(SHMT_BAD_MEDIA, "the picture would be resized by way of {} pixels; the limit is {} (crop or pad it)",
         pixels, limit);
  }
}

Size apply_size_rule(const SizeRule& rule, Size source) {
  const double height = source.height, width = source.width;
  const auto first = static_cast<double>(rule.first), second = static_cast<double>(rule.second);
  switch (rule.kind) {
    case SizeRule::Kind::kExact:
      return checked_size(first, second);
    case SizeRule::Kind::kWithin: {
      const double scale = std::min(first / height, second / width);
      return checked_size(std::floor(height * scale), std::floor(width * scale));
    }
    case SizeRule::Kind::kShortestEdge: {
      const Edges edges =
          fit_shortest_edge({std::min(height, width), std::max(height, width)}, first, second);
      return height <= width ? checked_size(edges.shortest, edges.longest)
                             : checked_size(edges.longest, edges.shortest);
    }
    case SizeRule::Kind::kLongestEdge:
      return fit_longest_edge(height, width, first);
    default:
      return source;
  }
}

}  // namespace shmt
