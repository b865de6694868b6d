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
  std::unique_ptr<Decoder> (*open)(Bytes, Background);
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
    Signature{4, "ftypavi", open_heif},
    Signature{4, "ftyphe", open_heif},
    Signature{4, "ftypmif", open_heif},
    Signature{4, "ftypmsf", open_heif},
    Signature{0, {PackedPixels::kMagic.data(), PackedPixels::kMagic.size()}, open_raw_pixels},
};

const Signature& recognise(int fd, uint64_t offset, uint64_t bytes) {
  if (bytes == 0) fail(SHMT_BAD_MEDIA, "the file is empty");
  std::array<char, 16> start{};
  read_at(fd, std::as_writable_bytes(std::span(start).first(std::min<uint64_t>(bytes, start.size()))),
          offset);
  const auto found = std::ranges::find_if(kSignatures, [&](const Signature& signature) {
    return std::string_view(start.data(), start.size()).substr(signature.offset).starts_with(signature.bytes);
  });
  if (found == kSignatures.end())
    fail(SHMT_BAD_MEDIA, "the file is not a JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF or HEIC image");
  return *found;
}

}  // namespace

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
  const Signature& signature = recognise(fd, offset, bytes);
  check_file_size("image", bytes);
  content_ = PixelBuffer(bytes);
  const size_t read = read_at(fd, std::as_writable_bytes(std::span(content_.data(), bytes)), offset);
  decoder_ = signature.open({content_.data(), read}, background);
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
