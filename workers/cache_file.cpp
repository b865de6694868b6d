#include "workers/cache_file.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>
#include <nlohmann/json.hpp>

#include "features/compute.hpp"
#include "features/layout/finished_result.hpp"
#include "files/digest.hpp"
#include "files/torch_file.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/media_limits.hpp"
#include "libshm/format/meta.hpp"

namespace shmt {
namespace {

constexpr uint64_t kMaxKeptBytes = 128 * kMiB;

// Reused for the next file, because page faults would cost more than a short clip's features.
struct Arena {
  std::unique_ptr<std::byte, void (*)(void*)> memory{nullptr, std::free};
  uint64_t size = 0;
};
thread_local Arena arena;

// No std::exception, so that no decoder takes it for a fault of the file.
struct StoppedEarly {};

// Takes one computation's tensors in private memory.
class ArenaOutput : public Output {
 public:
  ArenaOutput(const FileJob& job, const Recipe& recipe) : job_(job), recipe_(recipe) {}
  ArenaOutput(const ArenaOutput&) = delete;
  ArenaOutput& operator=(const ArenaOutput&) = delete;
  ~ArenaOutput() override {
    if (arena.size > kMaxKeptBytes) arena = {};
  }

  // What was handed over comes first, and then the result, if that differs.
  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) override {
    const FinishedResult& result = result_.emplace(recipe_, tensors);
    if (std::ranges::is_permutation(result.tensors(), job_.stop_at)) throw StoppedEarly{};
    const uint64_t total = result.handed_layout().bytes + (result.is_as_handed() ? 0 : result.layout().bytes);
    if (total > arena.size) {
      arena = {};
      arena.memory.reset(static_cast<std::byte*>(std::aligned_alloc(kTensorAlignment, total)));
      if (!arena.memory) throw std::bad_alloc();
      arena.size = total;
    }
    handed_.clear();
    for (const uint64_t offset : result.handed_layout().offsets)
      handed_.push_back(arena.memory.get() + offset);
    return handed_;
  }
  int cores() const override { return static_cast<int>(job_.cores); }

  std::vector<FileTensor> finish() const {
    const FinishedResult& result = result_.value();
    std::byte* start = arena.memory.get() + (result.is_as_handed() ? 0 : result.handed_layout().bytes);
    std::vector<FileTensor> tensors;
    for (const TensorSpec& spec : result.tensors()) {
      std::byte* place = start + result.layout().offsets[tensors.size()];
      if (!result.is_as_handed()) result.write_whole(tensors.size(), handed_, place);
      tensors.push_back({spec, {reinterpret_cast<const char*>(place), spec.nbytes()}});
    }
    return tensors;
  }

 private:
  const FileJob& job_;
  const Recipe& recipe_;
  std::optional<FinishedResult> result_;
  std::vector<std::byte*> handed_;
};

// The format has no checksum, so the record gets one.
void save_safetensors(int fd, std::vector<FileTensor> tensors, nlohmann::json meta, nlohmann::json record) {
  order_for_alignment(tensors);
  if (!record.is_null()) {
    uint32_t crc = 0;
    for (const FileTensor& tensor : tensors)
      crc = libdeflate_crc32(crc, tensor.bytes.data(), tensor.bytes.size());
    record["crc32"] = crc;
    meta[kRecordName] = std::move(record);
  }
  const std::string header = safetensors_header(tensors, meta.dump());
  write_at(fd, header, 0);
  uint64_t offset = header.size();
  for (const FileTensor& tensor : tensors) {
    write_at(fd, tensor.bytes, offset);
    offset += tensor.bytes.size();
  }
}

// The tensors, with the path before them and a number after them if the kind has those.
std::vector<torchfile::Item> dict_items(const FeatureKind& kind, const std::string& source_path,
                                        const std::vector<FileTensor>& tensors, const nlohmann::json& meta) {
  std::vector<torchfile::Item> items;
  if (kind.saved_path != nullptr) items.push_back({kind.saved_path, source_path});
  for (const FileTensor& tensor : tensors) items.push_back({tensor.spec.name, tensor});
  if (kind.saved_number != nullptr)
    items.push_back({kind.saved_number, meta.at(kind.saved_number).get<double>()});
  return items;
}

}  // namespace

std::string write_cache_file(const FileJob& job, int source, int destination) {
  const Recipe recipe = parse_recipe(job.kind, job.recipe);
  check_file_size(job.kind, file_size(source));
  nlohmann::json record = job.record.empty() ? nlohmann::json() : parse_json(job.record, {});
  ArenaOutput output(job, recipe);
  MediaFile file{source};
  std::string meta_text;
  try {
    read_unchanged(source, {}, [&](bool) {
      // First, so that after a write that goes unnoticed here, the record differs from the file.
      if (!record.is_null()) record["source"] = file_checksum(source);
      meta_text = compute(file, recipe, output);
    });
  } catch (const StoppedEarly&) {
    return "";
  }

  const nlohmann::json meta = parse_meta(meta_text);
  for (const char* name : {"warnings", "truncated"}) {
    if (!record.is_null() && meta.contains(name)) record[name] = meta[name];
  }
  if (recipe.kind->is_saved_as_safetensors) {
    save_safetensors(destination, output.finish(), meta, record);
  } else {
    torchfile::write_dict(destination, dict_items(*recipe.kind, job.source_path, output.finish(), meta),
                          record.is_null() ? "" : record.dump());
  }
  return meta_text;
}

}  // namespace shmt
