#include "workers/cache_file.hpp"

#include <cstdlib>
#include <memory>
#include <new>
#include <nlohmann/json.hpp>

#include "files/torch_file.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/meta.hpp"

namespace shmt {
namespace {

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kMaxKeptBytes = 128 * kMiB;

// Reused for the next file, because page faults would cost more than a short clip's features.
struct Arena {
  std::unique_ptr<std::byte, void (*)(void*)> memory{nullptr, std::free};
  uint64_t size = 0;
};
thread_local Arena arena;

void save_safetensors(int fd, std::vector<FileTensor> tensors, const std::string& meta) {
  order_for_alignment(tensors);
  const std::string header = safetensors_header(tensors, meta);
  write_at(fd, header, 0);
  uint64_t offset = header.size();
  for (const FileTensor& tensor : tensors) {
    write_at(fd, tensor.bytes, offset);
    offset += tensor.bytes.size();
  }
}

}  // namespace

CacheFile::~CacheFile() {
  if (arena.size > kMaxKeptBytes) arena = {};
}

std::vector<std::byte*> CacheFile::allocate(const std::vector<TensorSpec>& tensors) {
  uint64_t total = 0;
  for (const TensorSpec& spec : tensors) total += round_up(spec.nbytes(), kAlignment);
  if (total > arena.size) {
    arena = {};
    arena.memory.reset(static_cast<std::byte*>(std::aligned_alloc(kAlignment, total)));
    if (!arena.memory) throw std::bad_alloc();
    arena.size = total;
  }
  tensors_.clear();
  std::vector<std::byte*> buffers;
  std::byte* next = arena.memory.get();
  for (const TensorSpec& spec : tensors) {
    buffers.push_back(next);
    tensors_.push_back({spec, {reinterpret_cast<const char*>(next), spec.nbytes()}});
    next += round_up(spec.nbytes(), kAlignment);
  }
  return buffers;
}

void CacheFile::save(int fd, const FeatureKind& kind, const std::string& source_path,
                     const std::string& meta) const {
  if (kind.is_saved_as_safetensors) return save_safetensors(fd, tensors_, meta);
  std::vector<torchfile::Item> items;
  if (kind.saved_path != nullptr) items.push_back({kind.saved_path, source_path});
  for (const FileTensor& tensor : tensors_) items.push_back({tensor.spec.name, tensor});
  if (kind.saved_number != nullptr) {
    items.push_back({kind.saved_number, parse_meta(meta).at(kind.saved_number).get<double>()});
  }
  torchfile::write_dict(fd, items);
}

}  // namespace shmt
