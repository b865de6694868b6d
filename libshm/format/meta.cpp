#include "libshm/format/meta.hpp"

#include <nlohmann/json.hpp>

#include "libshm/base/error.hpp"
#include "libshm/format/record.hpp"

namespace shmt {
namespace {

// Checks the text without building anything.
struct DepthCheck {
  static bool null() { return true; }
  static bool boolean(bool) { return true; }
  static bool number_integer(int64_t) { return true; }
  static bool number_unsigned(uint64_t) { return true; }
  static bool number_float(double, const std::string&) { return true; }
  static bool string(std::string&) { return true; }
  static bool binary(nlohmann::json::binary_t&) { return true; }
  static bool key(std::string&) { return true; }
  bool start_object(size_t) { return descend(); }
  bool start_array(size_t) { return descend(); }
  bool end_object() { return depth-- > 0; }
  bool end_array() { return depth-- > 0; }

  static bool parse_error(size_t position, const std::string&, const nlohmann::json::exception&) {
    fail(SHMT_INVALID_ARGUMENT, "the metadata is not valid JSON at byte {}", position);
  }

  bool descend() {
    if (++depth > kMaxMetaDepth)
      fail(SHMT_INVALID_ARGUMENT, "the metadata nests deeper than {}", kMaxMetaDepth);
    return true;
  }

  size_t depth = 0;
};

}  // namespace

std::string_view checked_meta(std::string_view meta) {
  if (meta.empty()) return "{}";
  check_meta_size(meta);
  const size_t first = meta.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos || meta[first] != '{' || meta.find('\0') != std::string_view::npos) {
    fail(SHMT_INVALID_ARGUMENT, "the metadata must be a JSON object");
  }
  DepthCheck check;
  nlohmann::json::sax_parse(meta, &check);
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
