// What becomes of a picture: a resize, then perhaps a crop, and perhaps black around it.
#pragma once

#include "features/pixels/picture.hpp"

namespace shmt {

struct Fitting {
  Size resized;
  Window kept{0, 0, resized};
  Size whole = kept.size;  // with the black
  int top = 0;             // of what is kept, in the whole
  int left = 0;

  bool has_black() const { return whole != kept.size; }
};

// A crop that is larger than the picture has black around it. Of an odd amount, the back ends put the larger
// half on different sides.
Fitting centre_crop(Size resized, Size crop, bool is_pillow);

// From the part that is kept to the whole.
Picture with_black(Picture kept, const Fitting& fitting);

}  // namespace shmt
