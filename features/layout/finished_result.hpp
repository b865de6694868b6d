// A result's tensors, made of those that a computation has handed over. They are written in pieces, so that
// each can go straight to where it is wanted. No codec is linked, and nothing that a worker says is trusted.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "features/layout/pixel_writer.hpp"
#include "libshm/format/record.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {

// Where the tensors that were handed over are.
using HandedTensors = std::span<const std::byte* const>;

class FinishedResult {
 public:
  struct Piece {
    size_t tensor;
    uint64_t offset;  // in that tensor
    uint64_t bytes;
  };

  // Throws InvalidArgument for tensors that the recipe cannot have given, and for a result over the limits.
  FinishedResult(const Recipe& recipe, std::vector<TensorSpec> handed);
  // Of tensors that are finished as they are.
  explicit FinishedResult(std::vector<TensorSpec> handed);

  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  // As lay_out() places the one and the other. A result is never smaller than what it is made of.
  const ObjectLayout& layout() const { return layout_; }
  const ObjectLayout& handed_layout() const { return handed_layout_; }
  bool is_as_handed() const { return !pixels_; }

  // In order. A piece has at most `bytes`, unless a patch or a row has more.
  std::vector<Piece> pieces_of(size_t tensor, uint64_t bytes) const;
  void write(const Piece& piece, HandedTensors handed, std::byte* out) const;
  void write_whole(size_t tensor, HandedTensors handed, std::byte* out) const {
    write({tensor, 0, tensors_[tensor].nbytes()}, handed, out);
  }

 private:
  std::vector<TensorSpec> tensors_;
  ObjectLayout handed_layout_;
  ObjectLayout layout_;
  std::optional<PixelWriter> pixels_;
};

// A worker's buffer, which has the tensors where the result's handed_layout() says.
class HandedBuffer {
 public:
  HandedBuffer(const FinishedResult& result, int buffer);

  HandedTensors tensors() const { return tensors_; }

 private:
  Mapping mapping_;
  std::vector<const std::byte*> tensors_;
};

}  // namespace shmt
