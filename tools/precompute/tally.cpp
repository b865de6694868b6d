#include "tools/precompute/tally.hpp"

#include <nlohmann/json.hpp>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"

namespace shmt::precompute {

Tally::Tally(Outcome& outcome, const std::string& prefix, uint64_t total, bool has_report, uint64_t quiet_ns)
    : outcome_(outcome), progress_(prefix, total, quiet_ns), has_report_(has_report) {
  refresh();
}

void Tally::add_warnings(const std::string& source, const nlohmann::json& meta) {
  for (const auto& warning : meta.value("warnings", nlohmann::json::array()))
    add(outcome_.warnings, "warning", {source, warning.get<std::string>()});
  if (meta.value("truncated", false)) {
    add(outcome_.warnings, "warning", {source, "the clip was cut, as it is longer than --max-audio-seconds"});
    ++outcome_.cut;
  }
}

void Tally::succeeded(const std::string& source, const std::string& meta) {
  const nlohmann::json parsed = parse_meta(meta);
  const std::scoped_lock lock(mutex_);
  add_warnings(source, parsed);
  ++outcome_.succeeded;
  if (parsed.value("capped", false)) ++outcome_.capped;
  progress_.update(++done_);
}

void Tally::skipped(const std::string& source, const std::string& meta) {
  const nlohmann::json parsed = parse_meta(meta);
  const std::scoped_lock lock(mutex_);
  add_warnings(source, parsed);
  ++outcome_.skipped;
  progress_.update(++done_);
}

void Tally::postponed() {
  const std::scoped_lock lock(mutex_);
  progress_.update(++done_);
}

void Tally::failed(const std::string& source, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  add(outcome_.failures, "failed", {source, reason});
  progress_.update(++done_);
}

void Tally::did_not_fit() {
  const std::scoped_lock lock(mutex_);
  ++outcome_.did_not_fit;
  progress_.update(++done_);
}

void Tally::bad_record(const Problem& problem) {
  const std::scoped_lock lock(mutex_);
  add(outcome_.failures, "bad record", problem);
}

void Tally::refresh() {
  const std::scoped_lock lock(mutex_);
  progress_.update(done_);
}

void Tally::add(std::vector<Problem>& list, const char* label, const Problem& problem) {
  constexpr size_t kMaxPrinted = 20;
  if (!has_report_ || list.size() < kMaxPrinted) {
    progress_.print(text("{}: {}: {}", label, abridged(problem.subject), abridged(problem.reason)));
  }
  list.push_back(problem);
}

}  // namespace shmt::precompute
