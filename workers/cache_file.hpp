#pragma once

#include <string>

#include "features/output.hpp"
#include "features/recipe/recipe.hpp"
#include "files/tensor_file.hpp"

namespace shmt {

// Takes one computation's tensors in private memory, and saves them as the file that trainers load.
class CacheFile : public Output {
 public:
  explicit CacheFile(int cores) : cores_(cores) {}
  CacheFile(const CacheFile&) = delete;
  CacheFile& operator=(const CacheFile&) = delete;
  ~CacheFile() override;

  std::vector<std::byte*> allocate(const std::vector<TensorSpec>& tensors) override;
  int cores() const override { return cores_; }

  // A dict of the tensors, with the path before them and a number after them if the kind has those. Or
  // safetensors.
  void save(int fd, const FeatureKind& kind, const std::string& source_path, const std::string& meta) const;

 private:
  int cores_;
  std::vector<FileTensor> tensors_;
};

}  // namespace shmt
