#include "tools/precompute/warning_journal.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "files/atomic_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"
#include "tools/precompute/lines.hpp"
#include "tools/precompute/report.hpp"

namespace shmt::precompute {
namespace {

std::string line_of(const std::string& path_as_json, const std::string& warning) {
  return text("[{}, {}]\n", path_as_json, json_string(warning));
}

}  // namespace

WarningJournal::WarningJournal(const std::string& folder, Shard shard)
    : path_(text("{}/.precompute-warnings.{}.jsonl", folder, shard_name(shard))) {
  std::ifstream in(path_);
  for (std::string line; read_line(in, line);) {
    auto pair = try_parse_json(line);  // a kill may have cut the last line
    if (pair.is_array() && pair[1].is_string()) earlier_.emplace(pair[0].dump(), pair[1]);
  }
}

void WarningJournal::recall(const std::string& source, std::vector<Problem>& warnings) const {
  if (earlier_.empty()) return;
  const auto [first, end] = earlier_.equal_range(json_string(source));
  for (auto found = first; found != end; ++found) warnings.push_back({source, found->second});
}

void WarningJournal::forget(Sources sources) {
  for (size_t i = 0; i < sources.size() && !earlier_.empty(); ++i) earlier_.erase(json_string(*sources[i]));
  if (earlier_.empty()) {
    unlink(path_.c_str());
    return;
  }
  AtomicFile file(path_);
  for (const auto& [path, warning] : earlier_) file.append(line_of(path, warning));
  file.commit();
}

void WarningJournal::record(const std::string& source, const std::string& meta) const {
  const auto parsed = parse_meta(meta);
  for (const auto& warning : parsed.at("warnings")) {
    if (!(std::ofstream(path_, std::ios::app)
          << line_of(json_string(source), warning.get<std::string>()) << std::flush)) {
      fail_errno("cannot write {}", quote(path_));
    }
  }
}

}  // namespace shmt::precompute
