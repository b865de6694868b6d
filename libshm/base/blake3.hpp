// BLAKE3, a cryptographic hash that is several times as fast as SHA-256. It names nothing that is stored.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shmt {

class Blake3 {
 public:
  static constexpr size_t kDigestBytes = 32;

  // How many 32-bit words this CPU's widest vectors hold: 4, 8 or 16.
  static size_t widest_lanes();
  explicit Blake3(size_t lanes = widest_lanes()) : lanes_(lanes) {}

  Blake3& add(std::string_view bytes);
  // The digest's bytes. Nothing may be added afterwards.
  std::string finish();

 private:
  static constexpr size_t kChunkBytes = 1024;
  static constexpr size_t kAtOnce = 16;  // nodes of the tree
  using Node = std::array<uint32_t, 8>;
  using Nodes = std::array<Node, kAtOnce>;

  // The chunks that come next, if each had `bytes`.
  Nodes chunks_at(const char* input, size_t bytes, bool is_root) const;
  // Of kAtOnce pairs.
  Nodes parents_of(const Node* children, bool is_root) const;
  // More input must follow, so that none of the nodes is the root.
  void add_chunks(const char* input);

  size_t lanes_;
  uint64_t chunks_ = 0;
  std::vector<std::vector<Node>> orphans_{1};  // the nodes that have no parent yet, by their height
  std::array<char, kAtOnce * kChunkBytes> waiting_;
  size_t waiting_bytes_ = 0;
};

}  // namespace shmt
