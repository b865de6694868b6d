#include "features/ffmpeg/ogg_pages.hpp"

extern "C" {
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>
}

#include <map>
#include <numeric>
#include <utility>
#include <vector>

namespace shmt::ffmpeg {
namespace {

// As RFC 3533 lays it out.
class OggPage {
 public:
  enum class State : uint8_t { kWhole, kAbsent, kCut, kCorrupt };

  State read(FileBytes& file, int64_t offset) {
    const int64_t got = file.read(offset, bytes_.data(), kHeader + 255);
    if (got < 4 || std::memcmp(bytes_.data(), "OggS", 4) != 0) return State::kAbsent;
    if (got < kHeader || file.read(offset, bytes_.data(), size()) < size()) return State::kCut;
    const uint32_t checksum = AV_RB32(&bytes_[22]);  // av_crc gives this polynomial's result byte-swapped
    AV_WL32(&bytes_[22], 0);
    const bool is_right = av_crc(av_crc_get_table(AV_CRC_32_IEEE), 0, bytes_.data(), size()) == checksum;
    return is_right ? State::kWhole : State::kCorrupt;
  }

  int size() const {
    return std::accumulate(&bytes_[kHeader], &bytes_[kHeader + bytes_[26]], kHeader + bytes_[26]);
  }
  bool is_first() const { return (bytes_[5] & 2) != 0; }
  bool is_last() const { return (bytes_[5] & 4) != 0; }
  bool has_content() const { return static_cast<int64_t>(AV_RL64(&bytes_[6])) > 0; }
  uint32_t stream() const { return AV_RL32(&bytes_[14]); }
  uint32_t number() const { return AV_RL32(&bytes_[18]); }

 private:
  static constexpr int kHeader = 27;
  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(kHeader + 255 + 255 * 255);
};

}  // namespace

// A live recording has no page that is marked as the last, and its numbers jump after the headers. What lies
// between two pages or after them is junk, unless the numbers show that it was a page.
OggPages walk_ogg_pages(FileBytes& file) {
  constexpr int64_t kLastFrameBytes = 1024;
  constexpr int kMaxBadPages = 1000;  // each costs a read of up to 64 KiB, and they can overlap
  struct Stream {
    uint32_t next_number = 0;
    bool has_content = false;
  };
  std::map<uint32_t, Stream> streams;
  int first_pages = 0, bad_pages = 0;
  int64_t lost_pages = 0, first_loss = 0;
  bool is_in_order = true, is_broadcast = false, is_after_corrupt_page = false;
  OggPages pages;
  OggPage page;
  for (int64_t offset = 0; offset < file.size() && bad_pages < kMaxBadPages;) {
    const OggPage::State state = page.read(file, offset);
    if (lost_pages == 0 && !is_after_corrupt_page) first_loss = offset;
    if (state != OggPage::State::kWhole) {
      const std::optional<int64_t> next = file.find("OggS", offset + 1);
      if (state == OggPage::State::kCut && !next) {
        const bool is_nearly_whole = page.is_last() && offset + page.size() - file.size() <= kLastFrameBytes;
        (is_broadcast || is_nearly_whole ? pages.ragged_end : pages.cut) =
            text("it ends early, {} bytes into an Ogg page", file.size() - offset);
        break;
      }
      is_after_corrupt_page |= state != OggPage::State::kAbsent;
      bad_pages += state != OggPage::State::kAbsent ? 1 : 0;
      is_in_order &= !next;
      offset = next.value_or(file.size());
      continue;
    }
    Stream& stream = streams[page.stream()];
    if (page.is_first()) stream = {page.number()};
    const int64_t skipped = std::abs(int64_t{page.number()} - stream.next_number);
    const bool joins_broadcast = !stream.has_content && skipped > 1;
    lost_pages +=
        std::max<int64_t>(joins_broadcast ? 0 : skipped, std::exchange(is_after_corrupt_page, false));
    is_in_order &= skipped == 0;
    is_broadcast |= joins_broadcast;
    first_pages += page.is_first() ? 1 : 0;
    stream = {page.number() + 1, stream.has_content || page.has_content()};
    offset += page.size();
  }
  lost_pages += is_after_corrupt_page ? 1 : 0;
  if (lost_pages > 0)
    pages.hole = text("{} Ogg page(s) are corrupt or missing, the first at byte {}", lost_pages, first_loss);
  pages.is_plain = is_in_order && lost_pages == 0 && first_pages == 1 && streams.begin()->second.has_content;
  return pages;
}

}  // namespace shmt::ffmpeg
