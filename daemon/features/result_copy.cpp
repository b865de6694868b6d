#include "daemon/features/result_copy.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

using Piece = FinishedResult::Piece;

constexpr uint64_t kBytesForAThread = 8 * kMiB;

std::vector<Piece> all_pieces(const FinishedResult& result) {
  std::vector<Piece> pieces;
  for (size_t tensor = 0; tensor < result.tensors().size(); ++tensor)
    std::ranges::copy(result.pieces_of(tensor, 2 * kMiB), std::back_inserter(pieces));
  return pieces;
}

uint64_t place_of(const Piece& piece, const FinishedResult& result) {
  return result.layout().offsets[piece.tensor] + piece.offset;
}

void write_in_place(std::byte* memory, const FinishedResult& result, HandedTensors handed, unsigned cores) {
  const std::vector<Piece> pieces = all_pieces(result);
  std::atomic<size_t> next = 0;
  const auto write_pieces = [&] {
    for (size_t i = next++; i < pieces.size(); i = next++)
      result.write(pieces[i], handed, memory + place_of(pieces[i], result));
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
  const std::vector<Piece> pieces = all_pieces(result);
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
