#pragma once

#include <vector>

namespace shmt::audio {

// Triangular filters on Slaney's mel scale, each of unit area, from 0 Hz to half the sample rate. Only the
// weights that are not zero are kept: about three for each band.
struct MelBank {
  struct Band {
    int first_bin;
    int bins;
  };

  explicit MelBank(int mels);

  std::vector<Band> bands;
  std::vector<float> weights;  // band after band
};

// Built on first use, and kept.
const MelBank& mel_bank(int mels);

}  // namespace shmt::audio
