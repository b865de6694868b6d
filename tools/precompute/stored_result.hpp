// A cache file that is already there, whichever program wrote it.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "libshm/base/unique_fd.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt::precompute {

class StoredResult {
 public:
  // Reads only the headers. Nothing if they are torn, or of another format.
  static std::optional<StoredResult> read(UniqueFd file, bool is_safetensors);

  // What it was made from. Null if the file does not say.
  const nlohmann::json& record() const { return record_; }
  // Whether its image would now be decoded to other pixels.
  bool is_outdated() const { return is_outdated_; }
  // By name. Scalars are left out, since a script may save a length as a plain number.
  const std::vector<TensorSpec>& tensors() const { return tensors_; }
  // The whole numbers, saved either way. Only they tell how much of a padded tensor is sound.
  const std::map<std::string, int64_t>& lengths() const { return lengths_; }
  // Whether the tensors have the same types and shapes, and the lengths that both hold are the same.
  bool has_shape_of(const StoredResult& other) const;

  // These read all of the file.
  bool matches_its_checksums() const;
  bool has_tensors_of(const StoredResult& other) const;
  // For one that differs from `right`, which has its shape: whether it has no checksum and looks like a torn
  // copy. That has a sector of zeros, or is the same in most.
  bool may_be_torn(const StoredResult& right) const;

 private:
  struct Part {
    uint64_t offset;
    uint64_t size;
    std::optional<uint32_t> crc;
    bool holds_tensors;
  };

  explicit StoredResult(UniqueFd file) : file_(std::move(file)) {}

  void read_torch_headers();
  void read_safetensors_headers();
  std::string bytes_of(uint64_t offset, uint64_t size) const;
  void read_blocks(const Part& part, const auto& take) const;
  uint32_t crc_of(const Part& part) const;
  std::vector<uint32_t> crcs_of_tensors() const;
  std::vector<uint32_t> crcs_of_sectors() const;

  UniqueFd file_;
  nlohmann::json record_;
  bool is_outdated_ = false;
  std::vector<TensorSpec> tensors_;
  std::map<std::string, int64_t> lengths_;
  std::vector<Part> parts_;
};

}  // namespace shmt::precompute
