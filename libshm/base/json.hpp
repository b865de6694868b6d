// The one place that parses JSON: in linear time, and within limits that the caller states.
#pragma once

#include <functional>
#include <iosfwd>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt {

struct JsonRules {
  std::string_view subject = "the text";  // what an error calls it
  // The size of a text in memory. A stream may have any size, and this bounds each string in it.
  uint64_t max_bytes = 16 * kMiB;
  size_t max_depth = 64;  // of lists and objects within each other
  // How many values may be in memory at once. Each takes up to 150 bytes, however short its text is.
  size_t max_values = 1 << 20;
  bool python_numbers = false;  // NaN and Infinity, which Python writes and JSON lacks, are read as 0
};

// A value that the parser has come to.
struct JsonItem {
  const nlohmann::json& value;  // a list or an object is still empty
  std::string_view key;         // empty in a list
  size_t depth;                 // how many lists and objects enclose it
  uint64_t line;
};

enum class JsonUse : uint8_t {
  kKeep,      // it becomes part of what encloses it
  kSkip,      // it is only checked, with all that it holds
  kHandOver,  // once it is whole, it goes to `receive` and is forgotten; not for a part of such a value
};

// Lets a caller read a large text in little memory.
struct JsonFilter {
  std::function<JsonUse(const JsonItem&)> choose;      // without it, all is kept
  std::function<bool(const nlohmann::json&)> receive;  // returns whether to read on
};

// An InvalidArgument whose parts serve callers that report errors as FILE:LINE: REASON.
struct JsonError : Error {
  JsonError(const std::string& message, std::string why, uint64_t where)
      : Error(SHMT_INVALID_ARGUMENT, message), reason(std::move(why)), line(where) {}

  std::string reason;
  uint64_t line;
};

// Returns what was kept. Accepts a byte-order mark. Throws JsonError.
nlohmann::json parse_json(std::streambuf& stream, const JsonRules& rules, const JsonFilter& filter = {});
nlohmann::json parse_json(std::string_view json, const JsonRules& rules, const JsonFilter& filter = {});
// Gives a value that is_discarded() in place of an error.
nlohmann::json try_parse_json(std::string_view json, const JsonRules& rules = {});

}  // namespace shmt
