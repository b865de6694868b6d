// What features are computed from, and how it crosses the C ABI.
#pragma once

#include <shmtensor/writing.hpp>

namespace shmtensor {

namespace detail {
class PlainMedia;
}

// A path, an open file, bytes, samples, pixels or a list of images. It owns no file, and no memory that it is
// given.
class Media {
 public:
  Media(std::string path) : path_(std::move(path)) {}
  Media(const char* path) : path_(path) {}
  static Media descriptor(int fd) {
    Media media;
    media.fd_ = fd;
    return media;
  }
  static Media bytes(const void* data, size_t size) {
    Media media;
    media.plain_.data = size > 0 ? data : "";
    media.plain_.size = size;
    return media;
  }
  // One channel after the other.
  static Media samples(std::span<const float> values, uint32_t rate, uint32_t channels = 1) {
    return samples(std::as_bytes(values), SHMT_FLOAT32, rate, channels);
  }
  static Media samples(std::span<const int16_t> values, uint32_t rate, uint32_t channels = 1) {
    return samples(std::as_bytes(values), SHMT_INT16, rate, channels);
  }
  // Unpadded rows of grey, RGB or RGBA.
  static Media pixels(std::span<const uint8_t> values, uint32_t height, uint32_t width) {
    if (height == 0 || width == 0) throw InvalidArgument("pixels need a height and a width above 0");
    Media media = bytes(values.data(), values.size());
    media.plain_.height = height;
    media.plain_.width = width;
    return media;
  }
  // A video.
  static Media images(std::vector<Media> frames) {
    if (frames.empty()) throw InvalidArgument("the list has no images");
    Media media;
    media.images_ = std::move(frames);
    return media;
  }

 private:
  friend class detail::PlainMedia;
  Media() = default;

  static Media samples(std::span<const std::byte> values, shmt_dtype dtype, uint32_t rate,
                       uint32_t channels) {
    if (rate == 0) throw InvalidArgument("samples need a rate above 0");
    Media media = bytes(values.data(), values.size());
    media.plain_.rate = rate;
    media.plain_.channels = channels;
    media.plain_.sample_dtype = dtype;
    return media;
  }

  std::optional<std::string> path_;
  std::optional<int> fd_;
  shmt_media plain_{};  // the fields that do not point into this object
  std::vector<Media> images_;
};

struct ComputeOptions {
  double timeout = kForever;
  bool keep = false;
  shmt_placement placement = SHMT_POOL;
  int32_t device = 0;
  // With a key, a copy of the result is put under it, and returned.
  std::optional<std::string> key{};
  std::optional<double> ttl{};
  bool overwrite = false;
};

namespace detail {

// It points into its arguments.
class PlainMedia {
 public:
  PlainMedia(const Media& media, const ComputeOptions& options) : plain_(source_of(media)) {
    plain_.placement = options.placement;
    plain_.device = options.device;
    plain_.keep = options.keep;
    plain_.key = options.key ? c_text(*options.key) : nullptr;
    plain_.ttl = c_ttl(options.ttl);
    plain_.overwrite = options.overwrite;
    for (const Media& image : media.images_) images_.push_back(source_of(image));
    for (const shmt_media& image : images_) pointers_.push_back(&image);
    plain_.images = pointers_.empty() ? nullptr : pointers_.data();
    plain_.image_count = pointers_.size();
  }
  PlainMedia(const PlainMedia&) = delete;
  PlainMedia& operator=(const PlainMedia&) = delete;

  const shmt_media* get() const { return &plain_; }

 private:
  static shmt_media source_of(const Media& media) {
    shmt_media plain = media.plain_;
    plain.struct_size = sizeof plain;
    plain.path = media.path_ ? c_text(*media.path_) : nullptr;
    plain.fd = media.fd_ ? &*media.fd_ : nullptr;
    return plain;
  }

  shmt_media plain_;
  std::vector<shmt_media> images_;
  std::vector<const shmt_media*> pointers_;
};

}  // namespace detail
}  // namespace shmtensor
