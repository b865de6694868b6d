#include "libshm/client/media_source.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <vector>

#include "libshm/api/c_arguments.hpp"
#include "libshm/base/blake3.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/transparency.hpp"
#include "libshm/format/media_limits.hpp"
#include "libshm/format/packed_media.hpp"

namespace shmt {
namespace {

constexpr uint32_t kMaxSampleChannels = 256;
constexpr uint64_t kMostCopiedBytes = 4 * kGiB;

struct WavHeader {
  static constexpr uint16_t kInteger = 1, kFloat = 3;

  std::array<char, 4> riff{'R', 'I', 'F', 'F'};
  uint32_t following_bytes = 0;
  std::array<char, 8> format{'W', 'A', 'V', 'E', 'f', 'm', 't', ' '};
  uint32_t format_bytes = 16;
  uint16_t encoding = 0;
  uint16_t channels = 0;
  uint32_t rate = 0;
  uint32_t bytes_a_second = 0;
  uint16_t frame_bytes = 0;
  uint16_t sample_bits = 0;
  std::array<char, 4> data{'d', 'a', 't', 'a'};
  uint32_t data_bytes = 0;
};
static_assert(sizeof(WavHeader) == 44);

std::string_view data_of(const shmt_media& media) {
  return {static_cast<const char*>(media.data), media.size};
}

template <size_t kSampleBytes>
void write_interleaved(int fd, std::string_view planes, size_t channels, uint64_t offset) {
  constexpr size_t kFramesAtOnce = 8192;
  if (channels == 1) return write_at(fd, planes, offset);
  const size_t frames = planes.size() / kSampleBytes / channels;
  std::string block;
  for (size_t first = 0; first < frames; first += kFramesAtOnce, offset += block.size()) {
    const size_t count = std::min(kFramesAtOnce, frames - first);
    block.resize(count * channels * kSampleBytes);
    for (size_t channel = 0; channel < channels; ++channel) {
      const char* plane = &planes[(channel * frames + first) * kSampleBytes];
      for (size_t i = 0; i < count; ++i)
        std::memcpy(&block[(i * channels + channel) * kSampleBytes], plane + i * kSampleBytes, kSampleBytes);
    }
    write_at(fd, block, offset);
  }
}

// As a WAV file, so that samples are hashed, cached and resampled as any other source is.
void write_samples(int fd, const shmt_media& media) {
  const bool is_integer = media.sample_dtype == SHMT_INT16;
  if (!is_integer && media.sample_dtype != SHMT_FLOAT32 && media.sample_dtype != 0)
    fail(SHMT_INVALID_ARGUMENT, "samples must be float32 or int16");
  const uint32_t channels = std::max(media.channels, 1U), sample_bytes = is_integer ? 2 : 4;
  if (channels > kMaxSampleChannels)
    fail(SHMT_INVALID_ARGUMENT, "the samples have {} channels; the limit is {}", channels,
         kMaxSampleChannels);
  check_sample_rate(media.rate);
  const uint32_t frame_bytes = channels * sample_bytes;
  if (media.size % frame_bytes != 0)
    fail(SHMT_INVALID_ARGUMENT, "{} bytes are no whole number of samples in {} channels", media.size,
         channels);
  if (media.size > UINT32_MAX - sizeof(WavHeader))
    fail(SHMT_INVALID_ARGUMENT, "the samples take {}; the limit is 4 GiB (pass a part)",
         human_bytes(media.size));

  const WavHeader header{.following_bytes = static_cast<uint32_t>(sizeof(WavHeader) - 8 + media.size),
                         .encoding = is_integer ? WavHeader::kInteger : WavHeader::kFloat,
                         .channels = static_cast<uint16_t>(channels),
                         .rate = media.rate,
                         .bytes_a_second = media.rate * frame_bytes,
                         .frame_bytes = static_cast<uint16_t>(frame_bytes),
                         .sample_bits = static_cast<uint16_t>(8 * sample_bytes),
                         .data_bytes = static_cast<uint32_t>(media.size)};
  write_at(fd, {reinterpret_cast<const char*>(&header), sizeof header}, 0);
  const std::string_view planes = data_of(media);
  if (is_integer) return write_interleaved<2>(fd, planes, channels, sizeof header);
  write_interleaved<4>(fd, planes, channels, sizeof header);
}

// What goes before the data, once that has passed the limits.
std::string checked_header(std::string_view kind, const shmt_media& media) {
  std::string bytes;
  if (media.height != 0 || media.width != 0) {
    const uint64_t pixels = uint64_t{media.height} * media.width,
                   channels = pixels > 0 ? media.size / pixels : 0;
    if (channels * pixels != media.size || (channels != 1 && channels != 3 && channels != 4)) {
      fail(SHMT_INVALID_ARGUMENT, "{} bytes are not {}x{} pixels of grey, RGB or RGBA", media.size,
           media.width, media.height);
    }
    check_image_size(media.height, media.width);
    const PackedPixels header{
        .height = media.height, .width = media.width, .channels = static_cast<uint32_t>(channels)};
    bytes.assign(reinterpret_cast<const char*>(&header), sizeof header);
  }
  check_file_size(kind, media.size);
  return bytes;
}

// These write at `offset`, and return how many bytes.
uint64_t write_data(int fd, std::string_view kind, const shmt_media& media, uint64_t offset) {
  const std::string header = checked_header(kind, media);
  write_at(fd, header, offset);
  write_at(fd, data_of(media), offset + header.size());
  return header.size() + media.size;
}

uint64_t write_file(int fd, std::string_view kind, int file, uint64_t offset,
                    const std::function<void()>& between_blocks) {
  const struct stat status = file_status(file);
  const auto size = static_cast<uint64_t>(status.st_size);
  if (!S_ISREG(status.st_mode))
    fail(SHMT_INVALID_ARGUMENT,
         "media must be a regular file, not a folder, pipe or device (pass bytes instead)");
  check_file_size(kind, size);
  if (size > kMostCopiedBytes) {
    fail(SHMT_PERMISSION_DENIED,
         "the daemon's user may not use this FUSE mount, and the file's {} are more than the {} that are "
         "sent as "
         "bytes (mount with -o allow_other, or run a daemon of your own)",
         human_bytes(size), human_bytes(kMostCopiedBytes));
  }
  std::string block(std::min(size, kMiB), '\0');
  uint64_t done = 0;
  while (done < size) {
    if (done > 0) between_blocks();
    const size_t count = read_at(file, std::as_writable_bytes(std::span(block)), done);
    if (count == 0) break;
    write_at(fd, {block.data(), count}, offset + done);
    done += count;
  }
  const struct stat after = file_status(file);
  if (after.st_size != status.st_size || after.st_mtim.tv_sec != status.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != status.st_mtim.tv_nsec)
    throw Error(SHMT_BAD_MEDIA, std::string(kSourceChanged));
  return done;
}

uint64_t write_image(int fd, const shmt_media& image, uint64_t offset) {
  if (image.images != nullptr || image.rate != 0) fail(SHMT_INVALID_ARGUMENT, "a list holds only images");
  if (image.data != nullptr) return write_data(fd, "image", image, offset);
  return write_file(fd, "image", MediaSource("image", image).fd(), offset, [] {});
}

// In one file, since a request carries one descriptor.
void write_images(int fd, std::span<const shmt_media* const> images, bool on_white) {
  if (images.empty() || images.size() > PackedImages::kMaxCount)
    fail(SHMT_INVALID_ARGUMENT, "the list has {} images; from 1 to {} are allowed", images.size(),
         PackedImages::kMaxCount);
  PackedImages header{.count = images.size()};
  std::vector<uint64_t> sizes(images.size());
  uint64_t offset = sizeof header + std::span(sizes).size_bytes();
  bool needs_new_key = false;
  for (size_t i = 0; i < images.size(); offset += sizes[i++]) {
    try {
      sizes[i] = write_image(fd, grown(required(images[i], "an image")), offset);
    } catch (const Error& error) {
      fail(error.status(), "image {} of the list: {}", i, error.what());
    }
    if (on_white && may_be_transparent(fd, offset)) header.magic = PackedImages::kOnWhiteMagic;
    needs_new_key = needs_new_key || may_have_outdated_results(fd, offset);
  }
  if (needs_new_key) write_at(fd, "\n", offset);  // a video's metadata does not tell what its images were
  write_at(fd, {reinterpret_cast<const char*>(&header), sizeof header}, 0);
  write_at(fd, {reinterpret_cast<const char*>(sizes.data()), std::span(sizes).size_bytes()}, sizeof header);
}

void write_media(int fd, std::string_view kind, const shmt_media& media, std::string_view recipe) {
  if (media.images != nullptr)
    return write_images(fd, {media.images, media.image_count}, asks_for_white(recipe));
  if (media.rate != 0) return write_samples(fd, media);
  write_data(fd, kind, media, 0);
}

UniqueFd sealed_memfd(const std::function<void(int)>& fill) {
  UniqueFd fd(memfd_create("shmtensor-media", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd) fail_errno("cannot make a memfd");
  fill(fd.get());
  if (fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0) {
    fail_errno("cannot seal a memfd");
  }
  return fd;
}

}  // namespace

std::string digest_of(std::string_view kind, const shmt_media& media) {
  // Less than this is copied and hashed in about the time of a second request. Sound is computed so quickly
  // that a miss would lose as much as a hit gains.
  constexpr uint64_t kLeastBytes = 256 * kKiB;
  const bool is_data = media.data != nullptr && media.path == nullptr && media.fd == nullptr &&
                       media.images == nullptr && media.rate == 0;
  if (!is_data || media.size < kLeastBytes || kind == "audio") return "";
  return Blake3().add(checked_header(kind, media)).add(data_of(media)).finish();
}

MediaSource::MediaSource(std::string_view kind, const shmt_media& media, std::string_view recipe) {
  if ((media.path != nullptr) + (media.fd != nullptr) + (media.data != nullptr) + (media.images != nullptr) !=
      1) {
    fail(SHMT_INVALID_ARGUMENT, "media needs exactly one of a path, a descriptor, data and images");
  }
  if (media.rate != 0 && media.data == nullptr)
    fail(SHMT_INVALID_ARGUMENT, "a rate is for samples: a file has its own");
  if (media.fd != nullptr) {
    const int flags = fcntl(*media.fd, F_GETFL);
    if (flags < 0) fail_errno("cannot use descriptor {}", *media.fd);
    // A decoder has no business with the right to write. Where this fails, it gets the caller's descriptor.
    if ((flags & O_ACCMODE) == O_RDWR && S_ISREG(file_status(*media.fd).st_mode)) {
      owned_.reset(open(text("/proc/self/fd/{}", *media.fd).c_str(), O_RDONLY | O_CLOEXEC));
    }
  } else if (media.path != nullptr) {
    // Without O_NONBLOCK a FIFO would hang here, before the daemon could refuse it.
    owned_.reset(open(media.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (!owned_) fail_errno("cannot open {}", quote(media.path));
  } else {
    owned_ = sealed_memfd([&](int fd) { write_media(fd, kind, media, recipe); });
  }
  fd_ = owned_ ? owned_.get() : *media.fd;
}

bool MediaSource::is_on_fuse() const {
  constexpr uint32_t kFuseMagic = 0x65735546;  // older headers lack it
  struct statfs about {};
  return fstatfs(fd_, &about) == 0 && about.f_type == kFuseMagic;
}

void MediaSource::copy_to_memory(std::string_view kind, Wait& wait) {
  const auto check_time = [&] {
    if (wait.slice() == 0) fail(SHMT_TIMEOUT, "no result came within {} s", to_seconds(wait.timeout_ns()));
  };
  owned_ = sealed_memfd([&](int fd) { write_file(fd, kind, fd_, 0, check_time); });
  fd_ = owned_.get();
}

}  // namespace shmt
