// Each lane of a vector works on a node of its own. These are the compiler's vectors and not Highway's, whose
// dispatch is a library: libshmtensor.so needs nothing but the C and C++ runtimes.
#include "libshm/base/blake3.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#define SHMT_INLINE [[gnu::always_inline]] inline

namespace shmt {
namespace blake3 {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kBlockBytes = 64;
constexpr std::array<uint32_t, 8> kStart{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
constexpr uint32_t kChunkStart = 1, kChunkEnd = 2, kParent = 4, kRoot = 8;

// The order in which each round takes the words of a block.
constexpr auto kOrders = [] {
  constexpr std::array<uint8_t, 16> kPermutation{2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8};
  std::array<std::array<uint8_t, 16>, 7> orders{};
  for (size_t round = 0; round < orders.size(); ++round) {
    for (uint8_t word = 0; word < 16; ++word)
      orders[round][word] = round == 0 ? word : orders[round - 1][kPermutation[word]];
  }
  return orders;
}();

// Nodes whose inputs lie `stride` apart, each with `bytes` and then zeros to the end of a block.
struct Batch {
  const char* input;
  size_t stride;
  size_t bytes;
  uint64_t counter;  // of the first
  uint64_t counter_step;
  uint32_t first_flags;
  uint32_t last_flags;
};

template <int kBits, typename Words>
SHMT_INLINE void xor_and_rotate(Words& words, const Words& other) {
  words ^= other;
  words = words >> kBits | words << (32 - kBits);
}

template <typename Words>
SHMT_INLINE void mix(Words& a, Words& b, Words& c, Words& d, const Words& first, const Words& second) {
  a += first + b;
  xor_and_rotate<16>(d, a);
  c += d;
  xor_and_rotate<12>(b, c);
  a += second + b;
  xor_and_rotate<8>(d, a);
  c += d;
  xor_and_rotate<7>(b, c);
}

template <typename Words>
SHMT_INLINE void run_rounds(Words* state, const Words* block) {
#pragma GCC unroll 7
  for (const auto& order : kOrders) {
#pragma GCC unroll 8
    for (size_t step = 0; step < 8; ++step) {
      const size_t slant = step / 4;  // four columns, and then four diagonals
      mix(state[step % 4], state[4 + (step + slant) % 4], state[8 + (step + 2 * slant) % 4],
          state[12 + (step + 3 * slant) % 4], block[order[2 * step]], block[order[2 * step + 1]]);
    }
  }
}

// Interleaving the two halves of a square, once for each bit of its side, transposes it.
template <typename Words, size_t... kLane>
SHMT_INLINE void transpose(Words* rows, std::index_sequence<kLane...>) {
  constexpr size_t kSide = sizeof...(kLane);
#pragma GCC unroll 4
  for (size_t bit = 1; bit < kSide; bit *= 2) {
    Words mixed[kSide];
#pragma GCC unroll 8
    for (size_t i = 0; i < kSide / 2; ++i) {
      const Words &upper = rows[i], &lower = rows[i + kSide / 2];
      mixed[2 * i] = __builtin_shufflevector(upper, lower, (kLane / 2 + kLane % 2 * kSide)...);
      mixed[2 * i + 1] = __builtin_shufflevector(upper, lower, ((kSide + kLane) / 2 + kLane % 2 * kSide)...);
    }
    ((rows[kLane] = mixed[kLane]), ...);
  }
}

// As many nodes as there are lanes, from `first` on.
template <typename Words>
SHMT_INLINE void hash_lanes(const Batch& batch, size_t first, std::array<uint32_t, 8>* nodes) {
  constexpr size_t kLanes = sizeof(Words) / sizeof(uint32_t);
  Words state[16], block[16], counter_low{}, counter_high{};
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const uint64_t counter = batch.counter + (first + lane) * batch.counter_step;
    counter_low[lane] = static_cast<uint32_t>(counter);
    counter_high[lane] = static_cast<uint32_t>(counter >> 32);
  }
  for (size_t i = 0; i < 8; ++i) state[i] = Words{} + kStart[i];
  for (size_t done = 0; done == 0 || done < batch.bytes; done += kBlockBytes) {
    const char* input = batch.input + first * batch.stride + done;
#pragma GCC unroll 4
    for (size_t word = 0; word < 16; word += kLanes) {
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane)
        std::memcpy(&block[word + lane], input + lane * batch.stride + 4 * word, sizeof(Words));
      transpose(&block[word], std::make_index_sequence<kLanes>());
    }
    // The CPU does not foresee reads that are spread so.
    for (size_t lane = 0; lane < kLanes; ++lane)
      __builtin_prefetch(input + kLanes * batch.stride + done * (kLanes - 1) + lane * kBlockBytes);
    const size_t left = batch.bytes - done;
    for (size_t i = 0; i < 4; ++i) state[8 + i] = Words{} + kStart[i];
    state[12] = counter_low;
    state[13] = counter_high;
    state[14] = Words{} + static_cast<uint32_t>(std::min(left, kBlockBytes));
    state[15] =
        Words{} + ((done == 0 ? batch.first_flags : 0) | (left <= kBlockBytes ? batch.last_flags : 0));
    run_rounds(state, block);
    for (size_t i = 0; i < 8; ++i) state[i] ^= state[8 + i];
  }
  for (size_t lane = 0; lane < kLanes; ++lane) {
    for (size_t i = 0; i < 8; ++i) nodes[first + lane][i] = state[i][lane];
  }
}

using SixteenNodes = std::array<std::array<uint32_t, 8>, 16>;

#ifdef __x86_64__
[[gnu::target("avx512f")]] void hash_by_16(const Batch& batch, SixteenNodes& nodes) {
  using Words = uint32_t __attribute__((vector_size(64)));
  hash_lanes<Words>(batch, 0, nodes.data());
}

[[gnu::target("avx2")]] void hash_by_8(const Batch& batch, SixteenNodes& nodes) {
  using Words = uint32_t __attribute__((vector_size(32)));
  for (size_t first = 0; first < nodes.size(); first += 8) hash_lanes<Words>(batch, first, nodes.data());
}
#endif

void hash_by_4(const Batch& batch, SixteenNodes& nodes) {
  using Words = uint32_t __attribute__((vector_size(16)));
  for (size_t first = 0; first < nodes.size(); first += 4) hash_lanes<Words>(batch, first, nodes.data());
}

SixteenNodes hash(const Batch& batch, size_t lanes) {
  SixteenNodes nodes;
#ifdef __x86_64__
  if (lanes == 16) hash_by_16(batch, nodes);
  if (lanes == 8) hash_by_8(batch, nodes);
#endif
  if (lanes == 4) hash_by_4(batch, nodes);
  return nodes;
}

}  // namespace
}  // namespace blake3

size_t Blake3::widest_lanes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return 16;
  if (__builtin_cpu_supports("avx2")) return 8;
#endif
  return 4;
}

Blake3::Nodes Blake3::chunks_at(const char* input, size_t bytes, bool is_root) const {
  using namespace blake3;
  return hash({input, kChunkBytes, bytes, chunks_, 1, kChunkStart, kChunkEnd | (is_root ? kRoot : 0)},
              lanes_);
}

Blake3::Nodes Blake3::parents_of(const Node* children, bool is_root) const {
  using namespace blake3;
  const auto* input = reinterpret_cast<const char*>(children);
  return hash({input, kBlockBytes, kBlockBytes, 0, 0, kParent, is_root ? kRoot : 0}, lanes_);
}

void Blake3::add_chunks(const char* input) {
  Nodes nodes = chunks_at(input, kChunkBytes, false);
  chunks_ += kAtOnce;
  for (size_t height = 0;; ++height) {
    std::vector<Node>& row = height < orphans_.size() ? orphans_[height] : orphans_.emplace_back();
    row.insert(row.end(), nodes.begin(), nodes.end());
    if (row.size() < 2 * kAtOnce) return;
    nodes = parents_of(row.data(), false);
    row.clear();
  }
}

Blake3& Blake3::add(std::string_view bytes) {
  while (!bytes.empty()) {
    if (waiting_bytes_ == waiting_.size()) {
      add_chunks(waiting_.data());
      waiting_bytes_ = 0;
    }
    for (; waiting_bytes_ == 0 && bytes.size() > waiting_.size(); bytes.remove_prefix(waiting_.size()))
      add_chunks(bytes.data());
    const size_t taken = bytes.copy(waiting_.data() + waiting_bytes_, waiting_.size() - waiting_bytes_);
    waiting_bytes_ += taken;
    bytes.remove_prefix(taken);
  }
  return *this;
}

std::string Blake3::finish() {
  std::fill(waiting_.begin() + waiting_bytes_, waiting_.end(), 0);
  const size_t last = waiting_bytes_ > 0 ? (waiting_bytes_ - 1) / kChunkBytes : 0;
  Nodes nodes = chunks_at(waiting_.data(), kChunkBytes, false);
  nodes[last] = chunks_at(waiting_.data(), waiting_bytes_ - last * kChunkBytes, chunks_ + last == 0)[last];
  // Each height is paired up, and an odd node at its end moves up as it is.
  size_t count = last + 1;
  for (size_t height = 0; height < orphans_.size() || count > 1; ++height) {
    std::vector<Node> row = height < orphans_.size() ? orphans_[height] : std::vector<Node>();
    row.insert(row.end(), nodes.begin(), nodes.begin() + count);
    count = row.size();
    row.resize(2 * kAtOnce);
    nodes = parents_of(row.data(), count == 2 && height + 1 >= orphans_.size());
    if (count % 2 == 1) nodes[count / 2] = row[count - 1];
    count = (count + 1) / 2;
  }
  return {reinterpret_cast<const char*>(nodes.data()), kDigestBytes};
}

}  // namespace shmt

#undef SHMT_INLINE
