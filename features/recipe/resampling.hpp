// Whose resize is reproduced, and with which filter.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "features/size.hpp"

namespace shmt {

class Options;

// The numbers are in keys. Those after Lanczos are Pillow's alone.
enum class Filter : uint8_t { kBilinear, kBicubic, kLanczos, kNearest, kBox, kHamming, kMks2013, kMks2021 };

// Pillow's releases differ only in which of the two passes comes first.
enum class Backend : uint8_t { kTorchvision, kPillow, kPillowBefore13, kPillowBefore12Point2 };

struct Resampling {
  Filter filter = Filter::kBicubic;
  Backend backend = Backend::kTorchvision;

  bool is_pillow() const { return backend != Backend::kTorchvision; }
  // Whether the height is changed before the width. It matters since each pass rounds.
  bool starts_with_height(Size from, Size to) const;
  std::string canonical_text() const;
};

// The options "backend" and "pillow_version".
Backend parse_backend(Options& options, bool is_pillow_by_default = false);
// The filter with this number of Pillow's, if the back end has it.
std::optional<Resampling> resampling_of(const nlohmann::json& number, Backend backend);

}  // namespace shmt
