#include <cstring>

#include "features/image/samples.hpp"
#include "libshm/format/packed_media.hpp"

namespace shmt::image {
namespace {

class RawPixels : public WholeDecoder {
 public:
  RawPixels(Bytes file, Background background) : WholeDecoder("raw", background) {
    PackedPixels header;
    if (file.size() < sizeof header) fail_damaged("it has no header");
    std::memcpy(static_cast<void*>(&header), file.data(), sizeof header);
    set_size(header.height, header.width);
    pixels_ = file.subspan(sizeof header);
    if (header.channels < 1 || header.channels > 4 ||
        pixels_.size() != static_cast<size_t>(about.size.pixels()) * header.channels)
      fail_damaged("its bytes do not make its size");
    layout_ = SampleLayout::of_channels(static_cast<int>(header.channels));
    layout_.describe(about);
  }

 private:
  Rows decode() override { return {pixels_.data(), layout_.row_bytes(about.size.width)}; }

  Bytes pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_raw_pixels(Bytes file, Background background) {
  return std::make_unique<RawPixels>(file, background);
}

}  // namespace shmt::image
