// A shard's report lists its failures and warnings. It is also how the other shards learn that it is done.
#pragma once

#include <string>
#include <vector>

#include "tools/precompute/tally.hpp"

namespace shmt::precompute {

// "shard000of004".
std::string shard_name(Shard shard);
std::string report_path(const std::string& folder, Shard shard);

// Equal for two runs exactly if their shards together make one whole.
std::string fingerprint(const Plan& plan);

void write_report(const std::string& folder, Shard shard, const std::string& inputs, const Outcome& outcome);

// The state of all shards, as far as their reports show it.
struct Survey {
  std::vector<int> missing;
  std::vector<std::string> failed;  // sorted
  uint64_t did_not_fit = 0;
};

// A report whose fingerprint is not `inputs` counts as missing.
Survey survey_shards(const std::string& folder, Shard own, const std::string& inputs, const Outcome& outcome);

// A JSON string. Bytes that are not UTF-8 appear as escapes.
std::string json_string(const std::string& bytes);
// The same one line of JSON, with escapes for the characters that would steer a terminal.
std::string printable_json(std::string_view json);

}  // namespace shmt::precompute
