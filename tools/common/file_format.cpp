#include "tools/common/file_format.hpp"

#include <strings.h>

#include <filesystem>
#include <iostream>

#include "libshm/base/user_text.hpp"
#include "tools/common/tool.hpp"

namespace shmt {

FileFormat file_format(const std::string& chosen, const std::string& path) {
  const std::string extension =
      chosen.empty() ? std::filesystem::path(path).extension().native() : "." + chosen;
  if (strcasecmp(extension.c_str(), ".npy") == 0) return FileFormat::kNpy;
  if (strcasecmp(extension.c_str(), ".safetensors") == 0) return FileFormat::kSafetensors;
  if (strcasecmp(extension.c_str(), ".pt") == 0 && chosen.empty()) {
    std::cerr << text(
        "warning: {} is treated as raw bytes, not as a file of torch.save (use .safetensors, or say "
        "--format raw)\n",
        quote(path));
  }
  if (chosen.empty() || chosen == "raw") return FileFormat::kRaw;
  throw UsageError(text("--format is npy, safetensors or raw, not {}", quote(chosen)));
}

}  // namespace shmt
