#include "tools/precompute/report.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "files/atomic_file.hpp"
#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/lines.hpp"

namespace shmt::precompute {
namespace {

using Json = nlohmann::json;

// False unless the report is there, whole, and of these inputs.
bool read_failures(const std::string& path, const std::string& inputs, Survey& survey) {
  std::ifstream in(path);
  std::string line;
  read_line(in, line);
  Json head = try_parse_json(line);
  if (!head.is_object() || head["inputs"] != inputs) return false;
  uint64_t failures = 0;
  while (read_line(in, line)) {
    Json problem = try_parse_json(line);
    if (!problem.contains("error") || !problem["path"].is_string()) continue;
    survey.failed.push_back(problem["path"]);
    ++failures;
  }
  if (head["did_not_fit"].is_number_unsigned()) survey.did_not_fit += head["did_not_fit"].get<uint64_t>();
  return head["failed"] == failures;
}

}  // namespace

std::string json_string(const std::string& bytes) {
  return Json(is_utf8(bytes) ? bytes : printable(bytes)).dump();
}

std::string printable_json(std::string_view json) {
  // printable() spells the others as JSON does, but would make \x7f of DEL.
  std::string spelled;
  for (const char byte : json) spelled += byte == '\x7f' ? "\\u007f" : std::string(1, byte);
  return printable(spelled);
}

std::string shard_name(Shard shard) { return text("shard{:03}of{:03}", shard.index, shard.count); }

std::string report_path(const std::string& folder, Shard shard) {
  return text("{}/precompute-report.{}.jsonl", folder, shard_name(shard));
}

std::string fingerprint(const Plan& plan) {
  std::string pending =
      plan.recipe.resolved + (plan.sources.empty() ? "" : plan.destination(plan.sources.front()));
  for (const std::string& source : plan.sources) {
    if (pending.size() > 65536) pending = sha1(pending);
    pending.append(1, '\0').append(source);
  }
  return sha1(pending);
}

void write_report(const std::string& folder, Shard shard, const std::string& inputs, const Outcome& outcome) {
  AtomicFile file(report_path(folder, shard));
  file.append(text(R"({{"inputs": "{}", "failed": {}, "warnings": {}, "did_not_fit": {}}})", inputs,
                   outcome.failures.size(), outcome.warnings.size(), outcome.did_not_fit));
  const auto add = [&](const char* key, const std::vector<Problem>& problems) {
    for (const Problem& problem : problems) {
      file.append(text("\n{{\"path\": {}, \"{}\": {}}}", printable_json(json_string(problem.subject)), key,
                       printable_json(json_string(problem.reason))));
    }
  };
  add("error", outcome.failures);
  add("warning", outcome.warnings);
  file.append("\n");
  file.commit();
}

Survey survey_shards(const std::string& folder, Shard own, const std::string& inputs,
                     const Outcome& outcome) {
  Survey survey{.did_not_fit = outcome.did_not_fit};
  survey.failed.resize(outcome.failures.size());
  std::ranges::transform(outcome.failures, survey.failed.begin(), &Problem::subject);
  for (int index = 0; index < own.count; ++index) {
    if (index != own.index && !read_failures(report_path(folder, {index, own.count}), inputs, survey)) {
      survey.missing.push_back(index);
    }
  }
  std::ranges::sort(survey.failed);
  return survey;
}

}  // namespace shmt::precompute
