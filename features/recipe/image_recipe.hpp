// Four families of image processors, as parameters. docs/image.md describes them.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include "features/recipe/normalisation.hpp"
#include "features/recipe/resampling.hpp"
#include "features/recipe/size_rule.hpp"

namespace shmt {

class ModelSettings;
class Options;

enum class Background : uint8_t { kNone, kWhite };  // with none, alpha is dropped

// Qwen's.
struct AreaPatches {
  PatchFormat patches;
  bool gives_merge_size = false;  // VideoLLaMA3's image_merge_sizes
};

struct FixedResize {
  std::optional<Size> crop;
  bool counts_crops = false;  // Gemma 3's num_crops
};

// Idefics3's: after the resize, as many square tiles as cover the picture.
struct CoveringTiles {
  int side = 0;
  bool splits = false;
  bool has_mask = false;
  int max_tiles = 0;  // unless 0, the longest edge loses a tile at a time until there are no more
};

// InternVL's: the grid of tiles whose shape is nearest to the picture's. The size rule is one tile's.
struct FittedTiles {
  int min_tiles = 1;
  int max_tiles = 1;
  bool by_scale = false;  // Cohere's: instead the grid that scales the picture least
};

struct ImageRecipe {
  std::variant<AreaPatches, FixedResize, CoveringTiles, FittedTiles> family;
  SizeRule size;
  Resampling resampling;
  Background background = Background::kWhite;
  std::optional<Normalisation> normalisation;  // nullopt for output="frames"
  bool channels_last = false;
  bool has_former_key = false;  // that which it had while alpha was dropped by default

  std::string canonical_text() const;
};

Background parse_background(Options& options);
ImageRecipe parse_image_recipe(Options& options);

// What the image processor with these settings does. Options with the names of its settings replace them.
ImageRecipe read_image_processor(ModelSettings& settings, Options& options);

}  // namespace shmt
