#include <gif_lib.h>

#include <algorithm>
#include <cstring>

#include "features/image/samples.hpp"

namespace shmt::image {
namespace {

class GifDecoder : public WholeDecoder {
 public:
  GifDecoder(Bytes file, Background background) : WholeDecoder("gif", background), rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, read_bytes, &error));
    if (!gif_) fail_damaged(text_of(error));
    if (!find_frame()) fail_damaged("it has no frame");
    check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    set_size(std::max(gif_->SHeight, frame.Top + frame.Height),
             std::max(gif_->SWidth, frame.Left + frame.Width));
    if (frame.Height == 0 || frame.Width == 0) fail_damaged("its first frame is empty");

    layout_ = {.colours = SampleLayout::Colours::kPalette, .samples = 1};
    const ColorMapObject* map = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    for (int i = 0; i < 256; ++i) {
      const auto grey = static_cast<uint8_t>(map == nullptr ? i : 0);
      const GifColorType colour =
          map != nullptr && i < map->ColorCount ? map->Colors[i] : GifColorType{grey, grey, grey};
      layout_.palette[i] = {colour.Red, colour.Green, colour.Blue,
                            static_cast<uint8_t>(i == transparent_ ? 0 : 255)};
    }
    layout_.describe(about);
  }

 private:
  static void close(GifFileType* gif) { DGifCloseFile(gif, nullptr); }

  static const char* text_of(int error) {
    return GifErrorString(error) != nullptr ? GifErrorString(error) : "it cannot be read";
  }

  static int read_bytes(GifFileType* gif, GifByteType* out, int wanted) {
    Bytes& rest = static_cast<GifDecoder*>(gif->UserData)->rest_;
    const size_t count = std::min<size_t>(wanted, rest.size());
    std::memcpy(out, rest.data(), count);
    rest = rest.subspan(count);
    return static_cast<int>(count);
  }

  void check(int result) const {
    if (result != GIF_OK) fail_damaged(text_of(gif_->Error));
  }

  // Reads up to the next frame's description.
  bool find_frame() {
    for (GifRecordType type{};
         DGifGetRecordType(gif_.get(), &type) == GIF_OK && type != TERMINATE_RECORD_TYPE;) {
      if (type == IMAGE_DESC_RECORD_TYPE) return true;
      int code = 0;
      GifByteType* block = nullptr;
      if (DGifGetExtension(gif_.get(), &code, &block) != GIF_OK) return false;
      GraphicsControlBlock control{};
      if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
          DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        transparent_ = control.TransparentColor;
      while (block != nullptr) {
        if (DGifGetExtensionNext(gif_.get(), &block) != GIF_OK) return false;
      }
    }
    return false;
  }

  Rows decode() override {
    const GifImageDesc frame = gif_->Image;
    const auto stride = static_cast<size_t>(about.size.width);
    indices_.assign(about.size.pixels(), static_cast<uint8_t>(std::max(transparent_, 0)));
    int done = 0;
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height && loss.rows == 0; y += step, ++done) {
        uint8_t* row = &indices_[(frame.Top + y) * stride + frame.Left];
        if (DGifGetLine(gif_.get(), row, frame.Width) == GIF_OK) continue;
        if (done == 0) fail_damaged(text("none of its {} rows can be read", frame.Height));
        note_loss(frame.Height - done, rest_.empty() ? kEndsEarly : text_of(gif_->Error));
      }
    };
    if (frame.Interlace) {
      for (const auto& [first, step] : {std::pair(0, 8), std::pair(4, 8), std::pair(2, 4), std::pair(1, 2)})
        read_rows(first, step);
    } else {
      read_rows(0, 1);
    }
    about.is_animated = loss.rows == 0 && find_frame();
    return {indices_.data(), stride};
  }

  Bytes rest_;
  Owned<GifFileType, close> gif_;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::vector<uint8_t> indices_;
};

}  // namespace

std::unique_ptr<Decoder> open_gif(Bytes file, Background background) {
  return std::make_unique<GifDecoder>(file, background);
}

}  // namespace shmt::image
