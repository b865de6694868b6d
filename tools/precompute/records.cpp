#include "tools/precompute/records.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"
#include "tools/precompute/paths.hpp"

namespace shmt::precompute {
namespace {

using Json = nlohmann::json;
using Visit = std::function<bool(const Record&)>;

constexpr std::string_view kNotJson = "not valid JSON";
constexpr const char* kNotUtf8 = "the text is not UTF-8 (save it as that)";

// Feeds the parser and counts lines. Python writes NaN and Infinity, which JSON lacks: they are read as 0.
template <typename Bytes>
class JsonInput {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  JsonInput(Bytes at, Bytes end, uint64_t& line) : at_(at), end_(end), line_(&line) {}

  char operator*() const {
    if (*at_ == '\0') return '\1';  // as wrong, but not taken for the end of the input
    return python_number() != nullptr ? '0' : *at_;
  }
  bool operator==(const JsonInput& other) const { return at_ == other.at_; }

  JsonInput& operator++() {
    if (const char* word = python_number()) {
      for (; *word != '\0' && at_ != end_ && *at_ == *word; ++word) ++at_;
      return *this;
    }
    const char byte = *at_;
    ++at_;
    *line_ += byte == '\n' ? 1 : 0;
    if (byte == '"' && !escaped_) in_string_ = !in_string_;
    escaped_ = byte == '\\' && !escaped_;
    return *this;
  }

 private:
  const char* python_number() const {
    return in_string_ ? nullptr : *at_ == 'N' ? "NaN" : *at_ == 'I' ? "Infinity" : nullptr;
  }

  Bytes at_;
  Bytes end_;
  uint64_t* line_;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Picks the wanted fields out of the parser's events.
class Handler : public Json::json_sax_t {
 public:
  // Given a line, the input is the one record on it. Otherwise it is a whole file.
  Handler(const RecordFields& fields, const Visit& visit, std::optional<uint64_t> line = {})
      : fields_(fields), visit_(visit), line_(line.value_or(1)), record_depth_(line ? 0 : -1) {}

  template <typename Bytes>
  void parse(Bytes begin, Bytes end) {
    Json::sax_parse(JsonInput(begin, end, line_), JsonInput(end, end, line_), this);
  }

  bool passed_over_list() const { return passed_over_list_; }
  bool found_list() const { return list_ended_ || record_depth_ > 0; }
  uint64_t line() const { return line_; }
  const std::string& syntax_error() const { return syntax_error_; }

  bool null() override { return depth_ == record_depth_ ? other_value() : true; }
  bool boolean(bool) override { return other_value(); }
  bool number_integer(number_integer_t) override { return other_value(); }
  bool number_unsigned(number_unsigned_t) override { return other_value(); }
  bool number_float(number_float_t, const string_t&) override { return other_value(); }
  bool binary(binary_t&) override { return other_value(); }
  bool string(string_t& value) override;

  bool key(string_t& name) override {
    if (depth_ == 1) names_list_ = name == "records" || name == "data";
    if (in_record()) field_ = std::ranges::find(fields_.names, name) - fields_.names.begin();
    return true;
  }

  bool start_object(size_t) override {
    if (in_field()) reject_field();
    if (depth_++ == record_depth_) begin_record();
    return true;
  }

  bool start_array(size_t) override {
    if (fields_.may_be_lists ? in_field() && !in_record() : in_record()) reject_field();
    if (depth_ == record_depth_) begin_record("the record is not an object");
    if (list_ended_ && depth_ == 1 && names_list_) passed_over_list_ = true;
    if (record_depth_ < 0 && !list_ended_ && (depth_ == 0 || (depth_ == 1 && names_list_)))
      record_depth_ = depth_ + 1;
    ++depth_;
    return true;
  }

  bool end_object() override { return --depth_ != record_depth_ || visit_(record_); }

  bool end_array() override {
    if (depth_ == record_depth_) {
      list_ended_ = true;
      record_depth_ = -1;
    }
    return end_object();
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // The library's text starts with a position of its own, and may end with a whole record.
    std::string_view reason = error.what();
    if (const size_t dash = reason.find(" - "); dash != std::string_view::npos)
      reason.remove_prefix(dash + 3);
    reason = reason.substr(0, reason.find("; last read"));
    syntax_error_ = reason.ends_with("UTF-8 byte")
                        ? kNotUtf8
                        : text("{} ({})", kNotJson, printable(reason.substr(0, 200)));
    return false;
  }

 private:
  bool in_record() const { return record_depth_ >= 0 && depth_ == record_depth_ + 1; }

  // At a field's value, or in a list that is one.
  bool in_field() const { return in_record() || (record_depth_ >= 0 && depth_ == record_depth_ + 2); }

  void begin_record(const char* error = "") {
    record_ = {line_, error, std::vector<std::vector<std::string>>(fields_.names.size())};
    field_ = fields_.names.size();
  }

  void reject_field() {
    if (field_ < fields_.names.size()) record_.error = text("{} is not a path", fields_.names[field_]);
  }

  bool other_value() {
    if (in_field()) reject_field();
    if (depth_ != record_depth_) return true;
    begin_record("the record is not an object");
    return visit_(record_);
  }

  const RecordFields& fields_;
  const Visit& visit_;
  uint64_t line_;
  int record_depth_;  // how many lists and objects enclose a record; -1 outside the list
  int depth_ = 0;
  bool names_list_ = false;
  bool list_ended_ = false;
  bool passed_over_list_ = false;
  size_t field_ = 0;
  Record record_;
  std::string syntax_error_;
};

Record parse_record(const std::string& json, const RecordFields& fields, uint64_t line) {
  Record result;
  const Visit keep = [&](const Record& record) {
    result = record;
    return true;
  };
  Handler handler(fields, keep, line);
  handler.parse(json.data(), json.data() + json.size());
  if (!handler.syntax_error().empty()) result.error = handler.syntax_error();
  result.line = line;
  return result;
}

bool Handler::string(string_t& value) {
  if (depth_ == record_depth_) return visit_(parse_record(value, fields_, line_));  // a record encoded twice
  if (!in_field() || field_ == fields_.names.size()) return true;
  if (value.find('\0') != std::string::npos) reject_field();
  if (in_record()) record_.paths[field_].clear();  // of a key that comes twice, the last counts
  if (!value.empty()) record_.paths[field_].push_back(value);
  return true;
}

// Up to LF, CRLF or CR.
bool read_line(std::istream& in, std::string& line) {
  line.clear();
  std::streambuf& bytes = *in.rdbuf();
  for (int byte = bytes.sbumpc(); byte != '\n'; byte = bytes.sbumpc()) {
    if (byte == EOF) return !line.empty();
    if (byte == '\r' && bytes.sgetc() != '\n') break;
    line += static_cast<char>(byte);
  }
  return true;
}

void read_lines(std::istream& in, const RecordFields& fields, const Visit& visit) {
  std::string json;
  for (uint64_t line = 1; read_line(in, json); ++line) {
    const size_t start = json.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
    if (json.find_first_not_of(" \t\r", start) == std::string::npos) continue;
    if (!visit(parse_record(json, fields, line))) return;
  }
}

// Whether a file of another name holds JSON Lines, as the datasets library writes them: its first line is a
// whole value that is no list, and either a record or followed by more. Memory holds only so long a line.
bool starts_with_a_record_line(std::istream& in, const RecordFields& fields) {
  constexpr size_t kLongestRecord = 8 * kMiB;
  std::string head(kLongestRecord, '\0');
  head.resize(in.rdbuf()->sgetn(head.data(), kLongestRecord));
  const size_t start =
      head.find_first_not_of(" \t\r\n", head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  if (start == std::string::npos || head[start] == '[') return false;
  const size_t end = std::min(head.find_first_of("\r\n", start), head.size());
  const Record first = parse_record(head.substr(start, end - start), fields, 1);
  const bool has_path = std::ranges::any_of(first.paths, [](const auto& paths) { return !paths.empty(); });
  const bool has_more = head.find_first_not_of(" \t\r\n", end) != std::string::npos;
  return has_path || (has_more && !first.error.starts_with(kNotJson));
}

}  // namespace

void read_records(const std::string& file, const RecordFields& fields, std::vector<std::string>& notes,
                  const Visit& visit) {
  std::ifstream in(file, std::ios::binary);
  const int first_byte = in ? in.peek() : EOF;  // a folder opens, and fails only when read
  if (in.fail()) fail_errno("cannot read {}", quote(file));
  if (first_byte >= 0xfe)
    fail(SHMT_INVALID_ARGUMENT, "{}: {}", printable(file), kNotUtf8);  // UTF-16 or UTF-32
  in.exceptions(std::ios::badbit);
  bool has_lines = lower_case(file).ends_with(".jsonl");
  if (!has_lines && std::filesystem::is_regular_file(file)) {  // a pipe cannot be read twice
    has_lines = starts_with_a_record_line(in, fields);
    in.clear();
    in.seekg(0);
  }
  if (has_lines) return read_lines(in, fields, visit);

  Handler handler(fields, visit);
  handler.parse(std::istreambuf_iterator<char>(in), std::istreambuf_iterator<char>());
  if (!handler.syntax_error().empty()) {
    fail(SHMT_INVALID_ARGUMENT, "{}:{}: {}", printable(file), handler.line(), handler.syntax_error());
  }
  if (!handler.found_list()) {
    fail(SHMT_INVALID_ARGUMENT,
         R"({} holds neither a list, nor an object with one under "records" or "data")", quote(file));
  }
  if (handler.passed_over_list())
    notes.push_back(
        text(R"({} has a second list under "records" or "data", which was passed over)", quote(file)));
}

}  // namespace shmt::precompute
