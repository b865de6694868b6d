#include "features/image/decoder.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/media_limits.hpp"
#include "libshm/format/packed_media.hpp"

namespace shmt::image {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  Opener open;
};

constexpr std::array kSignatures{
    Signature{0, "\xff\xd8\xff", open_jpeg},
    Signature{0, "\x89PNG\r\n\x1a\n", open_png},
    Signature{8, "WEBPVP8", open_webp},
    Signature{0, "GIF8", open_gif},
    Signature{0, "BM", open_bmp},
    Signature{0, "II*\0"sv, open_tiff},
    Signature{0, "MM\0*"sv, open_tiff},
    Signature{0, "II+\0"sv, open_tiff},
    Signature{0, "MM\0+"sv, open_tiff},
    Signature{4, "ftyphe", open_heif},
    Signature{4, "ftypmif", open_heif},
    Signature{4, "ftypmsf", open_heif},
    Signature{0, "\0\0\0\fjP  "sv, open_jpeg2000},
    Signature{0, "\xff\x4f\xff\x51", open_jpeg2000},
    Signature{0, "\0\0\0\fJXL "sv, open_jxl},
    Signature{0, "\xff\x0a", open_jxl},
    Signature{0, {PackedPixels::kMagic.data(), PackedPixels::kMagic.size()}, open_raw_pixels},
};

// Null for an unknown format.
Opener recognise(int fd, uint64_t offset, uint64_t bytes) {
  std::array<uint8_t, 128> start{};
  read_at(fd, std::as_writable_bytes(std::span(start).first(std::min<uint64_t>(bytes, start.size()))),
          offset);
  if (is_avif(start)) return open_avif;
  for (const Signature& signature : kSignatures) {
    if (as_text(start).substr(signature.offset).starts_with(signature.bytes)) return signature.open;
  }
  if (is_pnm(start)) return open_pnm;
  if (is_ico(start)) return open_ico;
  return is_tga(start) ? open_tga : nullptr;
}

}  // namespace

bool is_image(int fd) { return recognise(fd, 0, file_size(fd)) != nullptr; }

Opener opener_for(int fd, uint64_t offset, uint64_t bytes) {
  if (bytes == 0) fail(SHMT_BAD_MEDIA, "the file is empty");
  const Opener open = recognise(fd, offset, bytes);
  if (open == nullptr) {
    fail(SHMT_BAD_MEDIA,
         "the file is not a JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF, HEIC, JPEG 2000, JPEG XL, PPM, TGA or ICO "
         "image");
  }
  return open;
}

void Decoder::set_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1) fail_damaged(text("its header gives a size of {}x{}", width, height));
  check_image_size(height, width);
  about.size = {static_cast<int>(height), static_cast<int>(width)};
}

void Decoder::fail_damaged(std::string_view sign) const {
  fail(SHMT_BAD_MEDIA, "the {} image is damaged or cut short: {}", about.format, printable(sign));
}

void Decoder::note_loss(int64_t rows, std::string_view sign) {
  if (loss.rows == 0) loss.first_sign = printable(sign);
  loss.rows += std::max<int64_t>(rows, 1);
}

void Decoder::note_oddity(std::string_view sign) {
  if (about.warnings.empty())
    about.warnings.push_back(
        text("the image has all its rows, but the file is irregular: {}", printable(sign)));
}

ImageFile::ImageFile(int fd, uint64_t offset, uint64_t bytes, Background background) {
  const Opener open = opener_for(fd, offset, bytes);
  check_file_size("image", bytes);
  content_ = PixelBuffer(bytes);
  const size_t read = read_at(fd, std::as_writable_bytes(std::span(content_.data(), bytes)), offset);
  decoder_ = open({content_.data(), read}, background);
}

Picture ImageFile::read_upright() {
  Picture stored(about().size);
  decoder_->read(stored, about().size.height);
  const Orientation turn = about().orientation.turn();
  if (turn.is_upright()) return stored;
  Picture upright(about().upright());
  reorient_plane(stored.row(0), stored.stride(), upright.row(0), upright.stride(), upright.size(), 3, turn);
  return upright;
}

void ImageFile::judge_loss(Damaged damaged) {
  const Loss& loss = decoder_->loss;
  if (loss.rows == 0) return;
  const int64_t height = about().size.height, rows = std::min(loss.rows, height);
  decoder_->about.warnings = {warn_or_refuse(
      damaged, text("the image is damaged: about {} of its {} rows ({}%) are missing or flawed: {}", rows,
                    height, (100 * rows + height - 1) / height, loss.first_sign))};
}

}  // namespace shmt::image
