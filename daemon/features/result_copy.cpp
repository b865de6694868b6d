#include "daemon/features/result_copy.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/placement/bulk_copy.hpp"

namespace shmt {
namespace {

using Piece = FinishedResult::Piece;

constexpr uint64_t kBytesForAThread = 8 * kMiB;
constexpr uint64_t kBeyondCache = 16 * kMiB;

std::vector<Piece> all_pieces(const FinishedResult& result, uint64_t bytes) {
  std::vector<Piece> pieces;
  for (size_t tensor = 0; tensor < result.tensors().size(); ++tensor)
    std::ranges::copy(result.pieces_of(tensor, bytes), std::back_inserter(pieces));
  return pieces;
}

uint64_t place_of(const Piece& piece, const FinishedResult& result) {
  return result.layout().offsets[piece.tensor] + piece.offset;
}

// A large result is made a piece at a time in the nearest cache, and then written without reading the pool's
// old bytes, which halves its time.
void write_in_place(std::byte* memory, const FinishedResult& result, HandedTensors handed, unsigned cores) {
  constexpr size_t kPieceBytes = 20 * kKiB, kPiecesAtOnce = 64;
  const std::vector<Piece> pieces = all_pieces(result, kPieceBytes);
  const bool is_large = result.layout().bytes >= kBeyondCache;
  std::atomic<size_t> next = 0;
  const auto write_pieces = [&] {
    alignas(64) std::array<std::byte, kPieceBytes> near;
    for (size_t first = next.fetch_add(kPiecesAtOnce); first < pieces.size();
         first = next.fetch_add(kPiecesAtOnce)) {
      for (const Piece& piece :
           std::span(pieces).subspan(first, std::min(kPiecesAtOnce, pieces.size() - first))) {
        std::byte* place = memory + place_of(piece, result);
        const bool goes_past_cache = is_large && piece.bytes <= near.size();
        result.write(piece, handed, goes_past_cache ? near.data() : place);
        if (goes_past_cache) copy_past_cache(place, near.data(), piece.bytes);
      }
    }
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min<uint64_t>(cores, result.layout().bytes / kBytesForAThread))
      helpers.emplace_back(write_pieces);
  } catch (const std::system_error&) {
    // Fewer threads do the same work.
  }
  write_pieces();
}

void copy_in_pieces(const DraftWriter& draft, const FinishedResult& result, HandedTensors handed) {
  const std::vector<Piece> pieces = all_pieces(result, 2 * kMiB);
  const uint64_t largest = std::ranges::max(pieces, {}, &Piece::bytes).bytes;
  const UniqueFd file(memfd_create("shmtensor-piece", MFD_CLOEXEC));
  if (!file) fail_errno("cannot make a buffer");
  commit_range(file.get(), 0, largest);
  const Mapping memory(file.get(), Access::kWrite, 0, largest);
  for (const Piece& piece : pieces) {
    result.write(piece, handed, memory.data());
    draft.copy(file.get(), place_of(piece, result), piece.bytes);
  }
}

}  // namespace

void fill_draft(const DraftWriter& draft, const FinishedResult& result, int buffer, unsigned cores) {
  if (result.is_as_handed()) return draft.copy(buffer, 0, result.layout().bytes);
  const HandedBuffer handed(result, buffer);
  if (draft.memory) return write_in_place(draft.memory.get(), result, handed.tensors(), cores);
  copy_in_pieces(draft, result, handed.tensors());
}

}  // namespace shmt
