// Constants of the 400-point transform in power_spectrum-inl.hpp.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "features/audio/log_mel.hpp"

namespace shmt::audio {

// 400 = 25 * 16, and the factors are coprime. With sample (16 r + 25 c) mod 400 in row r and column c, the
// transform is one of 16 points along each row and one of 25 down each column, with no twiddles between them
// (Good and Thomas). Frequency k comes out in row k mod 25 and column k mod 16.
struct FftTables {
  static constexpr int kRows = 25;
  static constexpr int kColumns = 16;

  uint16_t cell_of_sample[kFrameSamples]{};
  float hann[kRows][kColumns]{};
  uint16_t bin[kColumns][kRows]{};
  float cosine[kRows]{};  // of 2 pi i / 25
  float sine[kRows]{};

  FftTables() {
    constexpr double kTurn = 2 * std::numbers::pi;
    for (int row = 0; row < kRows; ++row) {
      cosine[row] = static_cast<float>(std::cos(kTurn * row / kRows));
      sine[row] = static_cast<float>(std::sin(kTurn * row / kRows));
      for (int column = 0; column < kColumns; ++column) {
        const int sample = (kColumns * row + kRows * column) % kFrameSamples;
        cell_of_sample[sample] = row * kColumns + column;
        hann[row][column] = static_cast<float>(0.5 - 0.5 * std::cos(kTurn * sample / kFrameSamples));
      }
    }
    for (int k = 0; k < kFrameSamples; ++k) bin[k % kColumns][k % kRows] = std::min(k, kFrameSamples - k);
  }
};

inline const FftTables& fft_tables() {
  static const FftTables tables;
  return tables;
}

}  // namespace shmt::audio
