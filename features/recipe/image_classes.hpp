// The image processors of transformers that are reproduced.
#pragma once

#include <span>

#include "features/recipe/image_recipe.hpp"

namespace shmt {

// What a class does beyond its family's plain steps is in its reader, in image_processors.cpp.
enum class ImageReader : uint8_t {
  kArea,
  kFixed,
  kConvNext,
  kLevit,
  kPoolFormer,
  kCovering,
  kFitted,
};

struct ImageClass {
  const char* names;        // less "ImageProcessor"
  const char* model_types;  // for settings that name no class
  ImageReader reader;
  const char* defaults;
  AreaRule area = AreaRule::kQwen;
  PatchOrder order = PatchOrder::kBlocks;
};

std::span<const ImageClass> image_classes();

}  // namespace shmt
