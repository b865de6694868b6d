#include "tools/files/png.hpp"

#include <zlib.h>

#include <new>

namespace shmt {
namespace {

std::string big_endian(size_t value) {
  return {char(value >> 24), char(value >> 16), char(value >> 8), char(value)};
}

const Bytef* bytes_of(const std::string& text) { return reinterpret_cast<const Bytef*>(text.data()); }

std::string chunk(const char* type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body + big_endian(crc32_z(0, bytes_of(body), body.size()));
}

}  // namespace

std::string encode_png(const Image& image) {
  std::string rows;
  for (size_t y = 0; y < image.height; ++y) {
    rows += '\0';  // no filter
    rows.append(reinterpret_cast<const char*>(&image.pixels[y * image.width]),
                image.width * sizeof(Image::Pixel));
  }
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(packed.data()), &size, bytes_of(rows), rows.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  packed.resize(size);
  const std::string eight_bit_rgb{8, 2, 0, 0, 0};
  return "\x89PNG\r\n\x1a\n" +
         chunk("IHDR", big_endian(image.width) + big_endian(image.height) + eight_bit_rgb) +
         chunk("IDAT", packed) + chunk("IEND", "");
}

}  // namespace shmt
