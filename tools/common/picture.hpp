// Tensors as a person can look at them.
#pragma once

#include "files/png.hpp"
#include "files/tensor_file.hpp"

namespace shmt {

// Floats [mels, frames] or uint8 [n, 3, H, W], and not empty.
bool can_draw(const TensorSpec& tensor);

// A spectrogram, in strips of ten seconds with the low bands at the bottom; or a contact sheet.
Image draw(const FileTensor& tensor);

}  // namespace shmt
