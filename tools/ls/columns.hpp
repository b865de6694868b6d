// One table of columns drives the listing, -o, --sort, JSON and --help.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "tools/ls/inventory.hpp"

namespace shmt {

using Json = nlohmann::ordered_json;

struct Column {
  enum Style { kText, kNumber, kList, kJsonText };

  const char* name;  // also the JSON field
  const char* heading;
  Style style;
  const char* help;
  Json (*value)(const Row&);
  // For a person. A list's is called for each item.
  std::string (*show)(const Json&);
  bool is_optional = false;  // JSON has its field only where there is a value
};

std::span<const Column> all_columns();
// By name or heading, in any case. Throws UsageError.
const Column& find_column(std::string_view name);

}  // namespace shmt
