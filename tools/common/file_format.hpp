#pragma once

#include <string>

namespace shmt {

enum class FileFormat { kNpy, kSafetensors, kRaw };
// `chosen` if it is not empty; else by the path's extension, and raw for any other. Warns of a .pt.
FileFormat file_format(const std::string& chosen, const std::string& path);

}  // namespace shmt
