// A recipe says what to compute from a media file: a kind of feature, and a preset with its options resolved.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "features/recipe/audio_recipe.hpp"
#include "features/recipe/damage.hpp"
#include "features/recipe/image_recipe.hpp"
#include "features/recipe/probe_recipe.hpp"
#include "features/recipe/resized_recipe.hpp"
#include "features/recipe/source_identity.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt {

// Each has a canonical_text(), and an overload of compute() that links the codecs.
using RecipeDetails = std::variant<AudioRecipe, VideoRecipe, ImageRecipe, ResizedRecipe, ProbeRecipe>;

struct FeatureKind {
  const char* name;  // in requests, in keys, and as a flag of shm-put
  const char* help;
  RecipeDetails (*parse)(Options&);
  // What a torch.save file of this kind holds beside the tensors, or null: the item for the source's path,
  // and a number from the metadata.
  const char* saved_path;
  const char* saved_number;
  bool is_saved_as_safetensors;  // instead, with all of the metadata
  // A source of up to this size is a short job, which does not wait behind long ones.
  uint64_t short_source_bytes;
  // Whether a short job takes less time than starting a worker does.
  bool is_quick;
  // Whether computing a result always takes longer than reading it from a disk.
  bool is_slow;
  // It has no presets and no tensors, and a request for the same source is likely to follow.
  bool is_probe;
};

std::span<const FeatureKind> feature_kinds();

struct Recipe {
  const FeatureKind* kind;
  RecipeDetails details;
  Damaged damaged = Damaged::kRefuse;

  // Equal for two recipes only if they compute the same. Spelling and defaults play no part. It holds the
  // algorithm's version.
  std::string canonical_text() const;
  // Of the result, under "@". `variant` tells apart results that are stored in different places.
  std::string cache_key(const SourceIdentity& source, std::string_view variant) const;
  // Whether a stored result with this recipe's key and this metadata is what the recipe gives today.
  bool accepts(std::string_view meta) const;
  // The same recipe with the key that an earlier release gave it, if that differs. It is only for looking up.
  std::optional<Recipe> former() const;
};

// Whether an image's result is from when deep grey gave its high byte, or AVIF's colour was not interpolated.
bool has_outdated_pixels(std::string_view meta);

// `json` is {"preset": NAME or SETTINGS, OPTION: VALUE, ...}. Throws InvalidArgument; or Unsupported for an
// unknown kind, and for a model that is not reproduced.
Recipe parse_recipe(std::string_view kind, std::string_view json);

}  // namespace shmt
