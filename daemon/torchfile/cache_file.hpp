#pragma once

#include <string>
#include <string_view>

#include "daemon/media/output.hpp"

namespace shmt::torchfile {

// Takes one computation's tensors in private memory, and saves them as the file that trainers load.
class CacheFile : public Output {
 public:
  explicit CacheFile(int cores) : cores_(cores) {}
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;
  ~CacheFile() override;

  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) override;
  int cores() const override { return cores_; }

  // Audio gives {"audio_path": source_path, TENSORS...}, and video {TENSORS..., "fps": that of `meta`}.
  void save(int fd, std::string_view kind, const std::string& source_path, const std::string& meta) const;

 private:
  int cores_;
  std::vector<TensorSpec> specs_;
  std::vector<std::byte*> buffers_;
};

}  // namespace shmt::torchfile
