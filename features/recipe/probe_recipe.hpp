#pragma once

#include <optional>
#include <string>

#include "features/size.hpp"

namespace shmt {

class Options;

struct ProbeRecipe {
  enum class Kind : uint8_t { kAny, kImage, kVideo };

  Kind kind = Kind::kAny;    // what the file is taken for
  std::optional<int> track;  // of the video
  // The JSON of a preset and its options, or empty. Only the file tells whether it is an image's or a
  // video's.
  std::string request;
  std::optional<Size>
      source_size;  // of an image that the client holds, and for which the file only stands in

  std::string canonical_text() const;
};

ProbeRecipe parse_probe_recipe(Options& options);

}  // namespace shmt
