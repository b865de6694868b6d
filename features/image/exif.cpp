#include "features/image/exif.hpp"

namespace shmt::image {

uint32_t number_at(Bytes bytes, size_t offset, size_t count, bool big_endian) {
  if (offset > bytes.size() || count > bytes.size() - offset) return 0;
  uint32_t number = 0;
  for (size_t i = 0; i < count; ++i) number = number << 8 | bytes[offset + (big_endian ? i : count - 1 - i)];
  return number;
}

void OrientationTag::read_exif(Bytes exif) {
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  constexpr uint32_t kOrientation = 0x112, kLong = 4, kEntryBytes = 12;
  while (as_text(exif).starts_with(kPrefix)) exif = exif.subspan(kPrefix.size());
  const bool big_endian = as_text(exif).starts_with("MM");
  if (from_exif || (!big_endian && !as_text(exif).starts_with("II"))) return;
  const size_t directory = number_at(exif, 4, 4, big_endian);
  for (size_t i = 0, entries = number_at(exif, directory, 2, big_endian); i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number_at(exif, entry, 2, big_endian) != kOrientation) continue;
    from_exif =
        number_at(exif, entry + 8, number_at(exif, entry + 2, 2, big_endian) == kLong ? 4 : 2, big_endian);
  }
}

void OrientationTag::read_xmp(std::string_view xmp) {
  for (const std::string_view marker : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = xmp.find(marker);
    if (!from_xmp && at != std::string_view::npos && at + marker.size() < xmp.size())
      from_xmp = xmp[at + marker.size()] - '0';
  }
}

int OrientationTag::value() const {
  const uint32_t given = from_exif.value_or(from_xmp.value_or(1));
  return given >= 1 && given <= 8 ? static_cast<int>(given) : 1;
}

Orientation OrientationTag::turn() const {
  const int number = value();
  return {.transpose = number >= 5,
          .mirror_columns = number == 2 || number == 3 || number == 6 || number == 7,
          .mirror_rows = number == 3 || number == 4 || number == 7 || number == 8};
}

}  // namespace shmt::image
