// How a picture's size follows from its own.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "features/size.hpp"

namespace shmt {

class ModelSettings;

// The ways to bring an area within bounds, in whole blocks of patches. The numbers are in keys.
enum class AreaRule : uint8_t {
  kQwen,        // each frame's
  kQwenShared,  // the same, but the frames divide the upper bound between them
  kGlm,         // all frames' together, as Qwen3's video does it too
  kPaddle,      // Qwen's, once a small side is a block long
  kOvis,        // likewise, and no aspect ratio is refused
  kGlm5,        // the bounds are in tokens, and the picture is padded to whole blocks
  kGlmImage,    // half of a size whose sides are within the roots of the bounds
  kHunyuan,     // for video: as large as fits, with a token more for each row
};

struct SizeRule {
  enum class Kind : uint8_t {
    kSource,
    kExact,         // `first` high and `second` wide
    kWithin,        // as large as fits into that
    kShortestEdge,  // of `first`; the longest is at most `second`, unless that is 0
    kLongestEdge,   // of `first`
    kArea,          // from `first` to `second` pixels, in whole blocks of patches
  };

  Kind kind = Kind::kSource;
  int64_t first = 0;
  int64_t second = 0;
  AreaRule area = AreaRule::kQwen;
  int blocks = 1;  // an area's sides are multiples of this many blocks

  std::string canonical_text() const;
};

// The setting "size". `allowed` lists the kinds that the class knows.
SizeRule read_size(const ModelSettings& settings, std::initializer_list<SizeRule::Kind> allowed);
// The same for a class that leaves resizing to its back end, and the centre crop that follows.
SizeRule read_plain_size(const ModelSettings& settings);
std::optional<Size> read_crop(const ModelSettings& settings);
// The bounds, from whichever settings the rule takes them.
SizeRule read_area(const ModelSettings& settings, AreaRule rule);

}  // namespace shmt
