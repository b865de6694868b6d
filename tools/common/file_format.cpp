#include "tools/common/file_format.hpp"

#include <strings.h>

#include <filesystem>

#include "libshm/base/user_text.hpp"
#include "tools/common/tool.hpp"

namespace shmt {

FileFormat file_format(const std::string& chosen, const std::string& path) {
  const std::string extension =
      chosen.empty() ? std::filesystem::path(path).extension().native() : "." + chosen;
  if (strcasecmp(extension.c_str(), ".npy") == 0) return FileFormat::kNpy;
  if (strcasecmp(extension.c_str(), ".safetensors") == 0) return FileFormat::kSafetensors;
  if (chosen.empty() || chosen == "raw") return FileFormat::kRaw;
  throw UsageError(text("--format is npy, safetensors or raw, not {}", quote(chosen)));
}

}  // namespace shmt
