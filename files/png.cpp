#include "files/png.hpp"

#include <png.h>

#include "libshm/base/error.hpp"

namespace shmt {

std::string encode_png(const Image& image) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(image.width),
                .height = static_cast<png_uint_32>(image.height),
                .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, image.pixels.data(), 0, nullptr) == 0) {
    fail(SHMT_INVALID_ARGUMENT, "cannot make a PNG: {}", static_cast<const char*>(png.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace shmt
