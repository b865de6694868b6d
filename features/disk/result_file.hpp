// One result as a .safetensors file with a checksum. docs/format.md has the format.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "features/layout/finished_result.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt::disk {

// A result's metadata, and its tensors' names, types and shapes.
struct Description {
  std::string meta;
  std::vector<TensorSpec> tensors;
  std::string nesting{};  // only a client's result can have one

  bool operator==(const Description&) const = default;
};

class Damaged : public Error {
 public:
  explicit Damaged(const std::string& how) : Error(SHMT_BAD_MEDIA, how) {}
};

// `buffer` is the worker's, with what the result is made of. Returns the file's size.
uint64_t write_result(int file, const std::string& name, const std::string& result_meta,
                      const FinishedResult& result, int buffer, const std::string& nesting);

class ResultFile {
 public:
  // Gets each piece at the start of a file in memory, with the place that lay_out() gives it.
  using Sink = std::function<void(int piece, uint64_t offset, uint64_t bytes)>;

  // Reads the header. Throws Damaged; or Unsupported for another version of the format.
  ResultFile(int file, const std::string& name);

  // It may be damaged until read() has verified the checksum, which covers the header too.
  const Description& description() const { return description_; }
  // Throws Damaged, perhaps after the last piece. The pieces are read into a private buffer, so that a read
  // that hangs can never write into the sink's memory.
  void read(const Sink& sink) const;

 private:
  struct Extent {
    uint64_t in_file;
    uint64_t bytes;
    uint64_t in_object;

    auto operator<=>(const Extent&) const = default;
  };

  void read_header(const std::string& name, uint64_t file_bytes);

  int file_;
  Description description_;
  std::vector<Extent> extents_;  // in the file's order
  uint32_t header_crc_ = 0;
  std::string stored_crc_;
};

}  // namespace shmt::disk
