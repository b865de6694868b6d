#include "features/pixels/picture.hpp"

#include <sys/mman.h>

#include <new>

#include "libshm/base/units.hpp"
#include "libshm/format/layout.hpp"

namespace shmt {

PixelBuffer::PixelBuffer(size_t bytes) {
  constexpr size_t kSlack = 64;  // vectors read and write past the end
  bytes += kSlack;
  data_.reset(static_cast<uint8_t*>(std::malloc(bytes)));
  if (!data_) throw std::bad_alloc();
  if (bytes < 2 * kHugePage) return;
  const size_t skipped = -reinterpret_cast<uintptr_t>(data_.get()) % kHugePage;
  madvise(data_.get() + skipped, (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

// The byte after a row's last pixel may be written too. Rows start halfway between multiples of 32: where
// they are aligned so, libjpeg-turbo writes past the cache, from which the next step would read them.
Picture::Picture(Size size)
    : size_(size),
      stride_(static_cast<ptrdiff_t>(round_up(uint64_t{3} * size.width + 1, 64))),
      buffer_(stride_ * size.height + 16),
      first_row_(buffer_.data() + (16 - reinterpret_cast<uintptr_t>(buffer_.data())) % 32) {}

}  // namespace shmt
