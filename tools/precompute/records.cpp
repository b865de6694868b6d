#include "tools/precompute/records.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "libshm/base/json.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/lines.hpp"
#include "tools/precompute/paths.hpp"

namespace shmt::precompute {
namespace {

using Json = nlohmann::json;
using Visit = std::function<bool(const Record&)>;

constexpr JsonRules kListRules{.max_bytes = kMaxLineBytes, .max_depth = 1000, .python_numbers = true};

// Keeps as much of a record as tells its paths, or that a field holds none.
class FieldFilter {
 public:
  explicit FieldFilter(const RecordFields& fields) : fields_(fields) {}

  // `depth` counts from the record.
  JsonUse choose(const JsonItem& item, size_t depth) {
    bool keep = depth == 0 || (depth > 1 && item.key == "path");
    if (depth == 1) {
      keep = std::ranges::count(fields_.names, item.key) > 0;
      has_other_value_ = false;
    } else if (depth == 2 && item.key.empty() && !item.value.is_null()) {
      keep = item.value.is_string() || item.value.is_object() || !std::exchange(has_other_value_, true);
    }
    return keep ? JsonUse::kKeep : JsonUse::kSkip;
  }

 private:
  const RecordFields& fields_;
  bool has_other_value_ = false;
};

void add_path(Record& record, size_t field, const std::string& name, const Json& given) {
  if (given.is_null()) return;
  // The datasets library writes a file as {"bytes": null, "path": ...}.
  const Json& value = given.is_object() && given.contains("path") ? given["path"] : given;
  const auto* path = value.get_ptr<const std::string*>();
  if (path == nullptr || path->find('\0') != std::string::npos) {
    record.error = text("{} is not a path", name);
  } else if (path->size() >= PATH_MAX) {
    record.error = text("{} is not a path: {} has {} bytes, and the limit is {}", name, quote(*path),
                        path->size(), PATH_MAX - 1);
  } else if (!path->empty()) {
    record.paths[field].push_back(*path);
  }
}

Record record_of(const Json& object, const RecordFields& fields, uint64_t line) {
  if (!object.is_object()) return {line, "the record is not an object"};
  Record record{line, "", std::vector<std::vector<std::string>>(fields.names.size())};
  for (size_t field = 0; field < fields.names.size(); ++field) {
    const std::string& name = fields.names[field];
    const auto value = object.find(name);
    if (value == object.end()) continue;
    if (fields.may_be_lists && value->is_array()) {
      for (const Json& item : *value) add_path(record, field, name, item);
    } else {
      add_path(record, field, name, *value);
    }
  }
  return record;
}

// A record may be encoded twice, as a string that holds its JSON. Throws JsonError.
Json parse_record(std::string_view json, const RecordFields& fields) {
  FieldFilter filter(fields);
  const Json parsed =
      parse_json(json, kListRules, {[&](const JsonItem& item) { return filter.choose(item, item.depth); }});
  return parsed.is_string() ? parse_record(parsed.get_ref<const std::string&>(), fields) : parsed;
}

Record record_in(std::string_view json, const RecordFields& fields, uint64_t line) {
  try {
    return record_of(parse_record(json, fields), fields, line);
  } catch (const JsonError& error) {
    return {line, error.reason};
  }
}

void read_lines(std::istream& in, const RecordFields& fields, const Visit& visit) {
  std::string json;
  for (uint64_t line = 1; read_line(in, json); ++line) {
    const size_t start = json.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
    const bool is_cut = json.size() > kMaxLineBytes;
    if (!is_cut && json.find_first_not_of(" \t\r", start) == std::string::npos) continue;
    if (!visit(is_cut ? Record{line, text("the line is longer than {}", human_bytes(kMaxLineBytes))}
                      : record_in(json, fields, line)))
      return;
  }
}

// Whether a file of another name holds JSON Lines, as the datasets library writes them: its first line is a
// whole value that is no list, and either a record or followed by more.
bool starts_with_a_record_line(std::istream& in, const RecordFields& fields) {
  constexpr size_t kHeadBytes = 8 * kMiB;
  std::string head(kHeadBytes, '\0');
  head.resize(in.rdbuf()->sgetn(head.data(), kHeadBytes));
  const size_t start =
      head.find_first_not_of(" \t\r\n", head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  if (start == std::string::npos || head[start] == '[') return false;
  const size_t end = std::min(head.find_first_of("\r\n", start), head.size());
  const Record first = record_in(std::string_view(head).substr(start, end - start), fields, 1);
  const bool has_path = std::ranges::any_of(first.paths, [](const auto& paths) { return !paths.empty(); });
  const bool has_more = head.find_first_not_of(" \t\r\n", end) != std::string::npos;
  return has_path || (has_more && !first.error.starts_with("not valid JSON"));
}

// Visits the records of a file's first list. Returns how many lists of records the file has.
int read_list(std::istream& in, const RecordFields& fields, const Visit& visit) {
  FieldFilter filter(fields);
  int lists = 0;
  size_t record_depth = SIZE_MAX;
  uint64_t line = 0;
  const auto choose = [&](const JsonItem& item) {
    if (item.depth > record_depth) return filter.choose(item, item.depth - record_depth);
    line = item.line;
    if (item.depth == record_depth) return JsonUse::kHandOver;
    const bool is_list =
        item.value.is_array() && (item.depth == 0 || item.key == "records" || item.key == "data");
    if (!is_list || ++lists > 1) return item.depth == 0 ? JsonUse::kKeep : JsonUse::kSkip;
    record_depth = item.depth + 1;
    return JsonUse::kKeep;
  };
  const auto receive = [&](const Json& record) {
    return visit(record.is_string() ? record_in(record.get_ref<const std::string&>(), fields, line)
                                    : record_of(record, fields, line));
  };
  parse_json(*in.rdbuf(), kListRules, {choose, receive});
  return lists;
}

}  // namespace

void read_records(const std::string& file, const RecordFields& fields, std::vector<std::string>& notes,
                  const Visit& visit) {
  std::ifstream in(file, std::ios::binary);
  const int first_byte = in ? in.peek() : EOF;  // a folder opens, and fails only when read
  if (in.fail()) fail_errno("cannot read {}", quote(file));
  if (first_byte >= 0xfe)  // UTF-16 or UTF-32
    fail(SHMT_INVALID_ARGUMENT, "{}: the text is not UTF-8 (save it as that)", printable(file));
  bool has_lines = lower_case(file).ends_with(".jsonl");
  if (!has_lines && std::filesystem::is_regular_file(file)) {  // a pipe cannot be read twice
    has_lines = starts_with_a_record_line(in, fields);
    in.clear();
    in.seekg(0);
  }
  if (has_lines) return read_lines(in, fields, visit);

  int lists = 0;
  try {
    lists = read_list(in, fields, visit);
  } catch (const JsonError& error) {
    fail(SHMT_INVALID_ARGUMENT, "{}:{}: {}", printable(file), error.line, error.reason);
  }
  if (lists == 0) {
    fail(SHMT_INVALID_ARGUMENT,
         R"({} holds neither a list, nor an object with one under "records" or "data")", quote(file));
  }
  if (lists > 1)
    notes.push_back(
        text(R"({} has a second list under "records" or "data", which was passed over)", quote(file)));
}

}  // namespace shmt::precompute
