#include "features/pixels/fitting.hpp"

#include <algorithm>
#include <cstring>

#include "features/pixels/sizing.hpp"

namespace shmt {

Fitting centre_crop(Size resized, Size crop, bool is_pillow) {
  const Size kept{std::min(resized.height, crop.height), std::min(resized.width, crop.width)};
  const int rounding = is_pillow ? 1 : 0;
  return {.resized = resized,
          .kept = {(resized.height - kept.height) / 2, (resized.width - kept.width) / 2, kept},
          .whole = checked_size(crop.height, crop.width),
          .top = (crop.height - kept.height + rounding) / 2,
          .left = (crop.width - kept.width + rounding) / 2};
}

Picture with_black(Picture kept, const Fitting& fitting) {
  if (!fitting.has_black()) return kept;
  Picture whole(fitting.whole);
  std::memset(whole.row(0), 0, whole.stride() * fitting.whole.height);
  for (int y = 0; y < kept.size().height; ++y)
    std::copy_n(kept.row(y), 3 * kept.size().width, whole.row(fitting.top + y) + ptrdiff_t{3} * fitting.left);
  return whole;
}

}  // namespace shmt
