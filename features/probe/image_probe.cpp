#include "features/probe/image_probe.hpp"

#include <cstring>

#include "features/image/decoder.hpp"
#include "features/recipe/mapped_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt::probe {
namespace {

// Whether one JPEG starts where another ends. So do the further pictures of a photo, such as a gain map, but
// that has EXIF data or a list of them.
bool is_motion_jpeg(std::string_view file) {
  using namespace std::string_view_literals;
  constexpr std::string_view kJoint = "\xff\xd9\xff\xd8\xff";
  const std::string_view header = file.substr(0, 64 * kKiB), frames = file.substr(0, 16 * kMiB);
  if (header.find("Exif\0"sv) != header.npos || header.find("MPF\0"sv) != header.npos) return false;
  return memmem(frames.data(), frames.size(), kJoint.data(), kJoint.size()) != nullptr;
}

}  // namespace

// The file is mapped, so that only the pages with its header are read.
ImageAnswer describe_image(int fd) {
  const uint64_t bytes = file_size(fd);
  const image::Opener open = image::opener_for(fd, 0, bytes);
  check_file_size("image", bytes);
  const MappedFile file(fd);
  const image::Bytes content(reinterpret_cast<const uint8_t*>(file.bytes().data()), file.bytes().size());
  const image::Description about = open(content, Background::kNone)->about;
  const std::string format = about.format;
  return {about.upright(), format, about.is_animated || format == "gif",
          format == "jpeg" && is_motion_jpeg(image::as_text(content))};
}

}  // namespace shmt::probe
