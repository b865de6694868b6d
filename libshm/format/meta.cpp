#include "libshm/format/meta.hpp"

#include <nlohmann/json.hpp>

#include "libshm/base/error.hpp"
#include "libshm/format/record.hpp"

namespace shmt {

nlohmann::json parse_meta(std::string_view meta, const JsonFilter& filter) {
  return parse_json(meta, {"the metadata", kMaxMetaBytes, kMaxMetaDepth}, filter);
}

std::string_view checked_meta(std::string_view meta) {
  if (meta.empty()) return "{}";
  check_meta_size(meta);
  const size_t first = meta.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || meta[first] != '{')
    fail(SHMT_INVALID_ARGUMENT, "the metadata must be a JSON object");
  parse_meta(meta, {[](const JsonItem&) { return JsonUse::kSkip; }});
  return meta;
}

std::string_view checked_nesting(std::string_view nesting) {
  try {
    return nesting.empty() ? nesting : checked_meta(nesting);
  } catch (const Error& error) {
    fail(error.status(), "the nesting has the limits of metadata, and {}", error.what());
  }
}

}  // namespace shmt
