#pragma once

#include <memory>
#include <string>
#include <vector>

#include "features/image/exif.hpp"
#include "features/pixels/picture.hpp"
#include "features/recipe/damage.hpp"
#include "features/recipe/image_recipe.hpp"

namespace shmt::image {

// What the metadata says of the source.
struct Description {
  const char* format = "";
  const char* colours = "rgb";
  int bits = 8;         // of a sample
  int bits_used = 0;    // by which grey of over 8 bits was scaled, once it is read
  std::string decoder;  // a library whose version is not in decoder_versions()
  bool has_alpha = false;
  bool is_animated = false;
  Size size;  // as stored
  OrientationTag orientation;
  std::vector<std::string> warnings;

  Size upright() const { return orientation.turn().apply(size); }
};

// Content that is missing, or that a decoder has concealed.
struct Loss {
  int64_t rows = 0;
  std::string first_sign;
};

// Gives a file's first picture from top to bottom, as 8-bit RGB. It reads past what damage it can, and all
// calls throw BadMedia for the rest.
class Decoder {
 public:
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  // Fills the first `count` rows of `rows` with the next ones.
  virtual void read(Picture& rows, int count) = 0;

  Description about;
  Loss loss;      // this and the warnings are to be read after the last row
  int cores = 1;  // that it may use

 protected:
  static constexpr int64_t kAllRows = INT32_MAX;
  static constexpr const char* kEndsEarly = "the file ends early";

  explicit Decoder(const char* format) : about{.format = format} {}

  // Throws if it is over the limits, so it comes before any memory for pixels is taken.
  void set_size(int64_t height, int64_t width);
  [[noreturn]] void fail_damaged(std::string_view sign) const;
  void note_loss(int64_t rows, std::string_view sign);
  // For a flaw that costs no pixels.
  void note_oddity(std::string_view sign);
};

// A file, or a part of one, in memory with its decoder.
class ImageFile {
 public:
  ImageFile(int fd, uint64_t offset, uint64_t bytes, Background background);

  Decoder& decoder() { return *decoder_; }
  const Description& about() const { return decoder_->about; }
  Picture read_upright();
  // Once all rows are read. If content was lost, it throws BadMedia or adds a warning, as `damaged` says.
  void judge_loss(Damaged damaged);

 private:
  PixelBuffer content_;
  std::unique_ptr<Decoder> decoder_;
};

using Opener = std::unique_ptr<Decoder> (*)(Bytes, Background);

// These go by the first bytes. The second throws BadMedia if those are no image's.
bool is_image(int fd);
Opener opener_for(int fd, uint64_t offset, uint64_t bytes);

// `file` must outlive the decoder. These read the header, and the decoder the rest.
std::unique_ptr<Decoder> open_avif(Bytes file, Background background);
std::unique_ptr<Decoder> open_bmp(Bytes file, Background background);
std::unique_ptr<Decoder> open_gif(Bytes file, Background background);
std::unique_ptr<Decoder> open_heif(Bytes file, Background background);
std::unique_ptr<Decoder> open_ico(Bytes file, Background background);
std::unique_ptr<Decoder> open_jpeg(Bytes file, Background background);
std::unique_ptr<Decoder> open_jpeg2000(Bytes file, Background background);
std::unique_ptr<Decoder> open_jxl(Bytes file, Background background);
std::unique_ptr<Decoder> open_png(Bytes file, Background background);
std::unique_ptr<Decoder> open_pnm(Bytes file, Background background);
std::unique_ptr<Decoder> open_raw_pixels(Bytes file, Background background);
std::unique_ptr<Decoder> open_tga(Bytes file, Background background);
std::unique_ptr<Decoder> open_tiff(Bytes file, Background background);
std::unique_ptr<Decoder> open_webp(Bytes file, Background background);

// For formats that no fixed bytes mark.
bool is_avif(Bytes start);
bool is_ico(Bytes start);
bool is_pnm(Bytes start);
bool is_tga(Bytes start);

const char* heif_version();  // null in a build without libheif
// Has libheif load its plug-ins, which a confined process cannot do. False if none of them decodes HEIC.
bool load_heic_codec();

}  // namespace shmt::image
