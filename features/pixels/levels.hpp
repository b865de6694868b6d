#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "features/pixels/picture.hpp"
#include "features/recipe/normalisation.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

// Each channel's 256 levels, as elements of a tensor.
template <typename T>
using LevelTable = std::array<std::array<T, 256>, 3>;
using Levels = std::variant<LevelTable<float>, LevelTable<uint16_t>, LevelTable<uint8_t>>;

Levels normalised_levels(const Normalisation& normalisation);

// Writes [3, height, width], and returns the end.
std::byte* write_planes(RgbImage image, Size size, const Levels& levels, std::byte* out);

// The tensor of output="frames", and one frame of it.
TensorSpec frame_tensor(int64_t frames, Size size, bool channels_last);
void write_frame(RgbImage image, Size size, bool channels_last, std::byte* out);

}  // namespace shmt
