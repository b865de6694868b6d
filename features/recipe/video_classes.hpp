// The video processors of transformers that are reproduced.
#pragma once

#include <optional>
#include <span>

#include "features/recipe/video_recipe.hpp"

namespace shmt {

struct VideoClass {
  const char* names;        // less "VideoProcessor"
  const char* model_types;  // for settings that name no class
  VideoRules rules;
  const char* defaults;
  std::optional<AreaRule> area{};  // none for a class that gives whole frames, and no patches
  PatchOrder order = PatchOrder::kBlocks;
};

std::span<const VideoClass> video_classes();

}  // namespace shmt
