#include "features/ffmpeg/transport_stream.hpp"

#include <utility>
#include <vector>

#include "features/file_bytes.hpp"

namespace shmt::ffmpeg {
namespace {

constexpr int kNoCounter = -1;

// As ISO/IEC 13818-1 lays it out.
struct TransportPacket {
  static constexpr int kBytes = 188;
  static constexpr uint8_t kSync = 0x47;

  bool has_error() const { return (bytes[1] & 0x80) != 0; }
  bool starts_frame() const { return (bytes[1] & 0x40) != 0; }
  int pid() const { return (bytes[1] & 0x1f) << 8 | bytes[2]; }
  bool has_payload() const { return (bytes[3] & 0x10) != 0; }
  int counter() const { return bytes[3] & 0xf; }
  int skipped_since(int last) const { return last != kNoCounter ? (counter() - last - 1) & 0xf : 0; }
  bool declares_jump() const { return (bytes[3] & 0x20) != 0 && bytes[4] > 0 && (bytes[5] & 0x80) != 0; }
  // Muxers count from 0 or from 1.
  bool may_be_first() const { return starts_frame() && counter() <= 1; }

  const uint8_t* bytes;
};

// Calls visit(packet, offset) for each whole packet, and passes over other bytes.
void for_each_transport_packet(FileBytes& file, int unit, const auto& visit) {
  std::vector<uint8_t> block(1 << 18);
  bool is_in_step = false;
  for (int64_t offset = 0, at = 0;; offset += at) {
    const int64_t got = file.read(offset, block.data(), std::ssize(block));
    const bool is_last = got < std::ssize(block);
    const auto has_sync = [&](int64_t place) {
      return place < got && block[place] == TransportPacket::kSync;
    };
    for (at = 0; at + (is_last ? TransportPacket::kBytes : 3 * unit) <= got; at += is_in_step ? unit : 1) {
      is_in_step = has_sync(at) && (is_in_step || (has_sync(at + unit) && has_sync(at + unit + unit)));
      if (is_in_step) visit(TransportPacket{&block[at]}, offset + at);
    }
    if (is_last) return file.throw_if_unreadable();
  }
}

}  // namespace

Continuity check_continuity(int fd, int unit, int pid) {
  constexpr int kProgramTable = 0, kPadding = 0x1fff;
  FileBytes file(fd);
  int last_counter = kNoCounter, last_table_counter = kNoCounter;
  std::vector<int> other_counters(kPadding, kNoCounter);
  bool is_joined = false, others_skip = false;
  bool file_may_start = false;  // since the stream's last packet
  int64_t lost = 0, first_loss = 0;
  for_each_transport_packet(file, unit, [&](TransportPacket packet, int64_t offset) {
    if (packet.pid() == kProgramTable) {
      file_may_start |= packet.may_be_first();
      is_joined |= packet.may_be_first() && packet.skipped_since(last_table_counter) > 0;
      last_table_counter = packet.counter();
    }
    if (packet.pid() != pid && packet.pid() != kPadding && packet.has_payload()) {
      const int last = std::exchange(other_counters[packet.pid()], packet.counter());
      others_skip |= packet.counter() != last && packet.skipped_since(last) > 0 && !packet.may_be_first() &&
                     !packet.declares_jump();
    }
    if (packet.pid() != pid) return;
    if (packet.declares_jump() || (file_may_start && packet.may_be_first())) {
      is_joined |= packet.skipped_since(last_counter) > 0;
      last_counter = kNoCounter;
    }
    if (!packet.has_payload()) return;
    if (lost == 0) first_loss = offset;
    lost += packet.skipped_since(last_counter) + (packet.has_error() ? 1 : 0);
    last_counter = packet.counter();
    file_may_start = false;
  });
  if (lost == 0) return {.others_skip = others_skip, .is_joined = is_joined};
  return {text("{} or more transport packets are lost, the first near byte {}", lost, first_loss),
          others_skip, is_joined};
}

}  // namespace shmt::ffmpeg
