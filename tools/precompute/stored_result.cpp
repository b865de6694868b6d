#include "tools/precompute/stored_result.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "features/recipe/recipe.hpp"
#include "files/torch_file.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/system.hpp"
#include "workers/cache_file.hpp"

namespace shmt::precompute {
namespace {

constexpr uint64_t kMaxHeaderBytes = 16 * kMiB;
constexpr size_t kSectorBytes = 512;

nlohmann::json parse_stored_record(std::string_view json) {
  nlohmann::json record = parse_json(json, {});
  const auto is_text = [](const nlohmann::json& value) { return value.is_string(); };
  if (!is_text(record["source"]) || !is_text(record["recipe"]) || !is_text(record["request"]) ||
      !std::ranges::all_of(record["warnings"], is_text))
    fail(SHMT_INVALID_ARGUMENT, "the record is damaged");
  return record;
}

// The format holds only texts, so other values are in it as JSON.
std::string metadata_of(const std::map<std::string, std::string>& texts) {
  nlohmann::json meta;
  for (const auto& [name, value] : texts) {
    const nlohmann::json parsed = try_parse_json(value);
    meta[name] = parsed.is_discarded() ? nlohmann::json(value) : parsed;
  }
  return meta.dump();
}

}  // namespace

std::optional<StoredResult> StoredResult::read(UniqueFd file, bool is_safetensors) {
  StoredResult result(std::move(file));
  try {
    is_safetensors ? result.read_safetensors_headers() : result.read_torch_headers();
  } catch (const Error& error) {
    if (error.status() != SHMT_INVALID_ARGUMENT) throw;
    return std::nullopt;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
  std::erase_if(result.tensors_, [](const TensorSpec& tensor) { return tensor.shape.empty(); });
  std::ranges::sort(result.tensors_, {}, &TensorSpec::name);
  return result;
}

void StoredResult::read_torch_headers() {
  const torchfile::ZipDirectory directory = torchfile::read_zip_directory(file_.get());
  if (!directory.comment.empty()) record_ = parse_stored_record(directory.comment);
  torchfile::PickledDict dict;
  for (const auto& [name, offset, size, crc] : directory.entries) {
    parts_.push_back({offset, size, crc, name.find("/data/") != std::string::npos});
    if (record_.is_null() && name.ends_with("/data.pkl") && size <= kMaxHeaderBytes)
      dict = torchfile::read_pickled_dict(bytes_of(offset, size));
  }
  lengths_ = std::move(dict.integers);
  for (const auto& [spec, storage, index] : dict.tensors) {
    tensors_.push_back(spec);
    if (!spec.shape.empty() || (spec.dtype != SHMT_INT64 && spec.dtype != SHMT_INT32)) continue;
    const uint64_t width = dtype_size(spec.dtype);
    for (const auto& entry : directory.entries) {
      if (entry.name.ends_with("/data/" + storage) && index < entry.size / width)
        std::memcpy(&lengths_[spec.name], bytes_of(entry.offset + index * width, width).data(), width);
    }
  }
}

void StoredResult::read_safetensors_headers() {
  const uint64_t length = read_word(file_.get(), 0), start = sizeof length + length,
                 size = file_size(file_.get());
  if (length > kMaxHeaderBytes || start > size) fail(SHMT_INVALID_ARGUMENT, "the header is damaged");
  const SafetensorsHeader header = read_safetensors_header(bytes_of(sizeof length, length), size - start);
  for (const auto& tensor : header.tensors) tensors_.push_back(tensor.spec);
  parts_.push_back({start, size - start, std::nullopt, true});
  is_outdated_ = header.meta && has_outdated_pixels(metadata_of(*header.meta));
  if (header.meta && header.meta->contains(kRecordName)) {
    record_ = parse_stored_record(header.meta->at(kRecordName));
    parts_.back().crc = record_.at("crc32").get<uint32_t>();
  }
}

std::string StoredResult::bytes_of(uint64_t offset, uint64_t size) const {
  std::string bytes(size, '\0');
  read_at(file_.get(), std::as_writable_bytes(std::span(bytes)), offset);
  return bytes;
}

void StoredResult::read_blocks(const Part& part, const auto& take) const {
  std::array<std::byte, 64 * kKiB> buffer;
  for (uint64_t done = 0; done < part.size; done += buffer.size()) {
    const auto block = std::span(buffer).first(std::min<uint64_t>(buffer.size(), part.size - done));
    take(block.first(read_at(file_.get(), block, part.offset + done)));
  }
}

uint32_t StoredResult::crc_of(const Part& part) const {
  uint32_t crc = 0;
  read_blocks(part, [&](std::span<const std::byte> block) {
    crc = libdeflate_crc32(crc, block.data(), block.size());
  });
  return crc;
}

bool StoredResult::matches_its_checksums() const {
  return std::ranges::all_of(parts_, [&](const Part& part) { return !part.crc || part.crc == crc_of(part); });
}

std::vector<uint32_t> StoredResult::crcs_of_tensors() const {
  std::vector<uint32_t> crcs;
  for (const Part& part : parts_) {
    if (part.holds_tensors) crcs.push_back(part.crc ? *part.crc : crc_of(part));
  }
  return crcs;
}

bool StoredResult::has_shape_of(const StoredResult& other) const {
  return tensors_ == other.tensors_ && std::ranges::all_of(lengths_, [&](const auto& length) {
           const auto theirs = other.lengths_.find(length.first);
           return theirs == other.lengths_.end() || theirs->second == length.second;
         });
}

bool StoredResult::has_tensors_of(const StoredResult& other) const {
  return has_shape_of(other) && crcs_of_tensors() == other.crcs_of_tensors();
}

std::vector<uint32_t> StoredResult::crcs_of_sectors() const {
  std::vector<uint32_t> crcs;
  read_blocks(parts_.front(), [&](std::span<const std::byte> block) {
    for (size_t start = 0; start < block.size(); start += kSectorBytes)
      crcs.push_back(libdeflate_crc32(0, &block[start], std::min(kSectorBytes, block.size() - start)));
  });
  return crcs;
}

bool StoredResult::may_be_torn(const StoredResult& right) const {
  if (parts_.front().crc) return false;
  const uint32_t of_zeros = libdeflate_crc32(0, std::array<char, kSectorBytes>{}.data(), kSectorBytes);
  const std::vector<uint32_t> ours = crcs_of_sectors(), theirs = right.crcs_of_sectors();
  size_t equal = 0;
  for (size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    if (ours[i] == theirs[i]) {
      ++equal;
    } else if (ours[i] == of_zeros) {
      return true;
    }
  }
  return 2 * equal > ours.size();
}

}  // namespace shmt::precompute
