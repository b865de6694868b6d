// The PNG decoder. An input is either a file as it is, or the makings of one with right checksums and
// compression, which chance would never hit. A made file that libpng reads must give libpng's pixels.
#include <libdeflate.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "features/image/decoder.hpp"
#include "libshm/base/error.hpp"

namespace {

using namespace shmt;
using namespace std::string_literals;

constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";

struct Input {
  std::string take(size_t count) {
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(taken.size());
    return std::string(taken);
  }
  uint8_t byte() { return take(1).c_str()[0]; }

  std::string_view rest;
};

std::string big_endian(size_t number) {
  return {char(number >> 24), char(number >> 16), char(number >> 8), char(number)};
}

std::string chunk(const std::string& type, const std::string& content) {
  const std::string body = type + content;
  return big_endian(content.size()) + body + big_endian(libdeflate_crc32(0, body.data(), body.size()));
}

std::string compressed(const std::string& bytes) {
  static libdeflate_compressor* const compressor = libdeflate_alloc_compressor(1);
  std::string out(libdeflate_zlib_compress_bound(compressor, bytes.size()), '\0');
  out.resize(libdeflate_zlib_compress(compressor, bytes.data(), bytes.size(), out.data(), out.size()));
  return out;
}

std::string ancillary_chunk(Input& input) {
  const std::string exif = "Raw profile type exif\0"s, xmp = "XML:com.adobe.xmp\0"s;
  const uint8_t choice = input.byte();
  const std::string content = input.take(input.byte());
  const std::array<std::pair<const char*, std::string>, 8> chunks{
      {{"tRNS", content},
       {"eXIf", content},
       {"acTL", content},
       {"tEXt", content},
       {"tEXt", exif + content},
       {"zTXt", exif + '\0' + compressed(content)},
       {"iTXt", exif + content},
       {"iTXt", xmp + content}}};
  return chunk(chunks[choice % 8].first, chunks[choice % 8].second);
}

std::string make_file(Input& input) {
  // Bits and colour type: every pair that PNG has, and one that it has not.
  constexpr std::array<std::array<char, 2>, 16> kForms{{{1, 0},
                                                        {2, 0},
                                                        {4, 0},
                                                        {8, 0},
                                                        {16, 0},
                                                        {8, 2},
                                                        {16, 2},
                                                        {1, 3},
                                                        {2, 3},
                                                        {4, 3},
                                                        {8, 3},
                                                        {8, 4},
                                                        {16, 4},
                                                        {8, 6},
                                                        {16, 6},
                                                        {16, 3}}};
  const size_t width = 1 + input.byte() % 40, height = 1 + input.byte() % 20;
  const uint8_t form = input.byte();
  const auto [bits, type] = kForms[form % 16];
  std::string file(kSignature);
  file +=
      chunk("IHDR", big_endian(width) + big_endian(height) + std::string{bits, type, 0, 0, char(form >> 7)});
  if (type == 3)
    file += chunk("PLTE", input.take(size_t{3} * (1 + input.byte() % (1 << std::min<int>(bits, 4)))));
  file += ancillary_chunk(input);
  // The input's rest, repeated to fill any of these pictures. Only small bytes are valid as a row's filter.
  std::string rows(height * (7 + 8 * width), '\0');
  for (size_t i = 0; i < rows.size() && !input.rest.empty(); ++i)
    rows[i] =
        static_cast<char>(static_cast<uint8_t>(input.rest[i % input.rest.size()]) % (form & 16 ? 256 : 5));
  const std::string stream = compressed(rows);
  return file + chunk("IDAT", stream.substr(0, stream.size() / 2)) +
         chunk("IDAT", stream.substr(stream.size() / 2)) + chunk("IEND", "");
}

std::optional<Picture> read_with_ours(const std::string& file, Background background) {
  const std::vector<uint8_t> exact(file.begin(), file.end());  // so that a read past its end is noticed
  try {
    const auto decoder = image::open_png(exact, background);
    if (decoder->about.size.pixels() > 1 << 20) return std::nullopt;
    Picture picture(decoder->about.size);
    decoder->read(picture, picture.size().height);
    return picture;
  } catch (const Error& error) {
    if (error.status() != SHMT_BAD_MEDIA) throw;
    return std::nullopt;
  }
}

// False if libpng refuses the file.
bool read_with_libpng(FILE* file, png_structp png, png_infop info) {
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_init_io(png, file);
  png_read_png(
      png, info,
      PNG_TRANSFORM_EXPAND | PNG_TRANSFORM_STRIP_16 | PNG_TRANSFORM_GRAY_TO_RGB | PNG_TRANSFORM_STRIP_ALPHA,
      nullptr);
  return true;
}

void compare_with_libpng(std::string file) {
  std::optional<Picture> ours = read_with_ours(file, Background::kNone);
  const auto leave = [](png_structp png, const char*) { png_longjmp(png, 1); };
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, leave, [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  FILE* stream = fmemopen(file.data(), file.size(), "r");
  if (read_with_libpng(stream, png, info)) {
    if (!ours) std::abort();
    const bool is_deep_grey = file[24] == 16 && file[25] == 0;  // which is scaled by the bits that it uses
    for (int y = 0; y < ours->size().height && !is_deep_grey; ++y) {
      if (std::memcmp(ours->row(y), png_get_rows(png, info)[y], size_t{3} * ours->size().width) != 0)
        std::abort();
    }
  }
  std::fclose(stream);
  png_destroy_read_struct(&png, &info, nullptr);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Input input{{reinterpret_cast<const char*>(data), size}};
  const uint8_t mode = input.byte() % 4;
  std::string file(kSignature);
  if (mode == 3) {
    file += input.rest;
  } else if (mode == 2) {  // any chunks, in any order
    constexpr std::array kTypes{"IHDR", "PLTE", "tRNS", "IDAT"};
    while (!input.rest.empty()) {
      const uint8_t choice = input.byte();
      const std::string content = input.take(input.byte());
      file += chunk(kTypes[choice % 4], choice & 4 ? compressed(content) : content);
    }
  } else {
    file = make_file(input);
    compare_with_libpng(file);
  }
  read_with_ours(file, Background::kWhite);
  return 0;
}
