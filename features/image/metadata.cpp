#include "features/image/metadata.hpp"

#include <nlohmann/json.hpp>

namespace shmt::image {

std::string metadata_of(const Description& about, Size grid, Background background) {
  const OrientationTag& tag = about.orientation;
  nlohmann::json meta{{"source_format", about.format},
                      {"source_colors", about.colours},
                      {"source_bits", about.bits},
                      {"source_alpha", about.has_alpha},
                      {"source_animated", about.is_animated},
                      {"source_height", about.upright().height},
                      {"source_width", about.upright().width},
                      {"orientation", tag.value()},
                      {"orientation_from_xmp", !tag.from_exif && tag.from_xmp},
                      {"rows", grid.height},
                      {"cols", grid.width},
                      {"warnings", about.warnings}};
  // A stored TIFF's result without this may have had alpha that went unnoticed.
  if (about.has_alpha || std::string_view(about.format) == "tiff")
    meta["background"] = background == Background::kWhite ? "white" : "none";
  if (about.bits_used > 0) meta["source_bits_used"] = about.bits_used;
  if (!about.decoder.empty()) meta["source_decoder"] = about.decoder;
  return meta.dump();
}

}  // namespace shmt::image
