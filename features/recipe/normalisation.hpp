// How a model's vision encoder takes its pixels.
#pragma once

#include <shmtensor/shmtensor.h>

#include <array>
#include <cstdint>
#include <string>

#include "features/size.hpp"

namespace shmt {

// A level from 0 to 255 becomes (level * scale - mean) / deviation, with each step rounded to float32. In
// uint8 it stays as it is.
struct Normalisation {
  double scale = 1;
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{1, 1, 1};
  shmt_dtype dtype = SHMT_FLOAT32;

  // As transformers does it, which scales the mean and the deviation, and not the level.
  static Normalisation of(std::array<float, 3> mean, std::array<float, 3> deviation,
                          double rescale = 1.0 / 255);
  // The levels as they are, which is what a processor gives that neither rescales nor normalises.
  static Normalisation none() { return {.dtype = SHMT_UINT8}; }
  void set_dtype(shmt_dtype wanted);
  std::string canonical_text() const;
};

// How patches follow each other, and what one holds.
enum class PatchOrder : uint8_t {
  kBlocks,          // block by block; [channel, frame, row, column], flattened
  kRows,            // row by row of the whole picture
  kRowsOfSquares,   // the same, with the shape [channel and frame, row, column]
  kBlocksOfPixels,  // block by block; [row, column, channel, frame], flattened
};

// A patch is a square of `side` pixels in `frames` frames. Blocks of `merged` by `merged` become a token.
struct PatchFormat {
  int side = 0;
  int merged = 2;
  int frames = 2;
  PatchOrder order = PatchOrder::kBlocks;

  int block() const { return side * merged; }
  // Throws InvalidArgument unless frames of this size divide into blocks.
  void check_fits(Size size) const;
  std::string canonical_text() const;
};

}  // namespace shmt
