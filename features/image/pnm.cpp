// Netpbm's PBM, PGM and PPM, as text or binary, and PFM's grey floats.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "features/image/wide_samples.hpp"

namespace shmt::image {
namespace {

class PnmDecoder : public WholeDecoder {
 public:
  PnmDecoder(Bytes file, Background background)
      : WholeDecoder("ppm", background), kind_(as_text(file)[1]), rest_(file.subspan(2)) {
    const auto width = header_number<int32_t>(), height = header_number<int32_t>();
    set_size(height, width);
    layout_ = SampleLayout::of_channels(kind_ == '3' || kind_ == '6' ? 3 : 1);
    if (kind_ == 'f') {
      layout_.bits = 32;
      layout_.big_endian = header_number<double>() > 0;
    } else if (kind_ == '1' || kind_ == '4') {
      layout_.bits = 1;
      layout_.inverted = true;
    } else {
      white_ = header_number<uint32_t>();
      if (white_ < 1 || white_ > UINT16_MAX) fail_damaged(text("its header gives {} for white", white_));
      layout_.bits = white_ > 255 ? 16 : 8;
    }
    layout_.describe(about);
    if (white_ > 255) about.bits = static_cast<int>(std::bit_width(white_));
    rest_ = rest_.subspan(std::min<size_t>(rest_.size(), 1));  // one blank ends the header
  }

 private:
  static bool is_blank(uint8_t byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

  void skip_comment() {
    if (!rest_.empty() && rest_[0] == '#')
      rest_ = rest_.subspan(std::min(as_text(rest_).find_first_of("\r\n"), rest_.size()));
  }

  template <typename T>
  std::optional<T> next_number(size_t most_digits = 32) {
    for (skip_comment(); !rest_.empty() && is_blank(rest_[0]); skip_comment()) rest_ = rest_.subspan(1);
    const std::string_view digits = as_text(rest_).substr(0, most_digits);
    T number{};
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc()) return std::nullopt;
    rest_ = rest_.subspan(end - digits.data());
    skip_comment();
    return number;
  }

  template <typename T>
  T header_number() {
    const std::optional<T> number = next_number<T>();
    if (!number) fail_damaged("its header is incomplete");
    return *number;
  }

  void note_rows(size_t present, std::string_view sign) {
    if (present == 0) fail_damaged(text("none of its {} rows can be read: {}", about.size.height, sign));
    if (present < static_cast<size_t>(about.size.height))
      note_loss(about.size.height - static_cast<int64_t>(present), sign);
  }

  // Into the binary form, with a byte for each of a bitmap's pixels.
  void parse_text() {
    layout_.bits = std::max(layout_.bits, 8);
    const size_t stride = layout_.row_bytes(about.size.width);
    while (parsed_.size() < stride * about.size.height) {
      const auto value = next_number<uint32_t>(kind_ == '1' ? 1 : 32);
      if (!value || *value > white_) break;
      if (layout_.bits == 16) parsed_.push_back(static_cast<uint8_t>(*value >> 8));
      parsed_.push_back(static_cast<uint8_t>(*value));
    }
    note_rows(parsed_.size() / stride, rest_.empty() ? kEndsEarly : "a value is no number, or is too large");
    rest_ = parsed_;
  }

  // Zeros stand for what is cut off.
  uint32_t stored_sample(size_t index, int bits) const {
    return number_at(rest_, index * (bits / 8), bits / 8, layout_.big_endian);
  }

  // To the whole range, as Pillow does it: of 16 bits for deep grey, and else of 8.
  void stretch() {
    const int stored_bits = layout_.bits;
    if (layout_.colours == Colours::kRgb) layout_.bits = 8;
    layout_.declared_bits = layout_.bits;
    const double most = layout_.bits == 8 ? UINT8_MAX : UINT16_MAX;
    std::vector<uint16_t> table(white_ + 1);
    for (size_t value = 0; value < table.size(); ++value)
      table[value] = static_cast<uint16_t>(std::nearbyint(static_cast<double>(value) / white_ * most));
    pixels_.resize(layout_.row_bytes(about.size.width) * about.size.height);
    for (size_t i = 0, at = 0; at < pixels_.size(); ++i) {
      const uint16_t value = table[std::min(stored_sample(i, stored_bits), white_)];
      if (layout_.bits == 16) pixels_[at++] = static_cast<uint8_t>(value >> 8);
      pixels_[at++] = static_cast<uint8_t>(value);
    }
  }

  Rows decode() override {
    const size_t width = about.size.width, height = about.size.height;
    if (kind_ <= '3') {
      parse_text();
    } else {
      note_rows(rest_.size() / layout_.row_bytes(about.size.width), kEndsEarly);
    }
    if (kind_ == 'f') {
      const auto from_the_bottom = [&](size_t i) {
        return std::bit_cast<float>(stored_sample((height - 1 - i / width) * width + i % width, 32));
      };
      pixels_ = narrow_samples({from_the_bottom, true}, layout_, about);
    } else if (kind_ != '4' && white_ != UINT8_MAX && !(white_ == UINT16_MAX && layout_.samples == 1)) {
      stretch();
    } else if (loss.rows > 0) {
      pixels_.assign(rest_.begin(), rest_.end());
      pixels_.resize(layout_.row_bytes(about.size.width) * height);
    }
    return {pixels_.empty() ? rest_.data() : pixels_.data(), layout_.row_bytes(about.size.width)};
  }

  char kind_;  // what follows the "P"
  Bytes rest_;
  uint32_t white_ = 1;
  std::vector<uint8_t> parsed_;
  std::vector<uint8_t> pixels_;  // unless the stored ones serve
};

}  // namespace

bool is_pnm(Bytes start) {
  const auto is_one_of = [&](size_t at, std::string_view bytes) {
    return bytes.find(as_text(start)[at]) != std::string_view::npos;
  };
  return start[0] == 'P' && is_one_of(1, "123456f") && is_one_of(2, " \t\r\n");
}

std::unique_ptr<Decoder> open_pnm(Bytes file, Background background) {
  return std::make_unique<PnmDecoder>(file, background);
}

}  // namespace shmt::image
