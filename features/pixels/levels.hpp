#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "features/pixels/picture.hpp"
#include "features/recipe/normalisation.hpp"

namespace shmt {

// Each channel's 256 levels, as elements of a tensor.
template <typename T>
using LevelTable = std::array<std::array<T, 256>, 3>;
using Levels = std::variant<LevelTable<float>, LevelTable<uint16_t>, LevelTable<uint8_t>>;

Levels normalised_levels(const Normalisation& normalisation);
Levels plain_levels();

// These write [3, height, width] and [height, width, 3], and return the end.
std::byte* write_planes(RgbImage image, Size size, const Levels& levels, std::byte* out);
std::byte* write_interleaved(RgbImage image, Size size, std::byte* out);

}  // namespace shmt
