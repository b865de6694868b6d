#include "libshm/base/json.hpp"

#include <nlohmann/json.hpp>
#include <optional>
#include <streambuf>
#include <vector>

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

using Json = nlohmann::json;

// Hands a stream's bytes to the library, and knows where it is for an error.
class JsonSource {
 public:
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return source->peek(); }
    Iterator& operator++() {
      source->advance();
      return *this;
    }
    bool operator==(const Iterator&) const { return source->stream_.sgetc() == EOF; }

    JsonSource* source;
  };

  JsonSource(std::streambuf& stream, const JsonRules& rules) : stream_(stream), rules_(rules) {}

  uint64_t line() const { return line_; }
  // The library holds all that it has read since the start of the last string or number.
  void note_string_or_number() { held_bytes_ = 0; }

  [[noreturn]] void refuse(const std::string& reason, const char* link = ": ") const {
    throw JsonError(text("{}{}{}, in line {}", rules_.subject, link, reason, line_), reason, line_);
  }

 private:
  const char* python_number(int byte) const {
    if (in_string_ || !rules_.python_numbers) return nullptr;
    return byte == 'N' ? "NaN" : byte == 'I' ? "Infinity" : nullptr;
  }

  char peek() const {
    const int byte = stream_.sgetc();
    if (byte == '\0') return '\1';  // as wrong, but the library does not take it for the end
    // The library's error would spell out each of these in eight bytes.
    if (!in_string_ && (byte == '\n' || byte == '\r' || byte == '\t')) return ' ';
    return python_number(byte) != nullptr ? '0' : static_cast<char>(byte);
  }

  void advance() {
    const int byte = stream_.sbumpc();
    if (++held_bytes_ > rules_.max_bytes)
      refuse(text("a value is longer than {}", human_bytes(rules_.max_bytes)));
    if (const char* word = python_number(byte)) {
      while (*++word != '\0') {
        if (stream_.sbumpc() != *word) refuse("not valid JSON (invalid literal)", " is ");
      }
    }
    if (!in_string_ && (byte == '\n' || (byte == '\r' && stream_.sgetc() != '\n'))) ++line_;
    if (byte == '"' && !escaped_) in_string_ = !in_string_;
    escaped_ = byte == '\\' && !escaped_;
  }

  std::streambuf& stream_;
  const JsonRules& rules_;
  uint64_t line_ = 1;
  uint64_t held_bytes_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

// Takes the events of the library's streaming parser. Its own filtering builder takes quadratic time.
class JsonBuilder {
 public:
  JsonBuilder(JsonSource& source, const JsonRules& rules, const JsonFilter& filter, Json& root)
      : source_(source), rules_(rules), filter_(filter), root_(root) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(int64_t value) { return string_or_number(value); }
  bool number_unsigned(uint64_t value) { return string_or_number(value); }
  bool number_float(double value, const std::string&) { return string_or_number(value); }
  bool string(std::string& value) { return string_or_number(std::move(value)); }
  static bool binary(Json::binary_t&) { return false; }  // only binary formats have these
  bool start_object(size_t) { return open(Json::value_t::object); }
  bool start_array(size_t) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    source_.note_string_or_number();
    key_ = name;
    return true;
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) {
    // The library's text starts with a position of its own, and may end with much of the input.
    std::string_view reason = std::string_view(error.what()).substr(0, 300);
    reason = reason.substr(0, reason.find("; last read"));
    const size_t dash = reason.find(" - ");
    reason.remove_prefix(dash != std::string_view::npos ? dash + 3 : reason.find("] ") + 2);
    if (reason.ends_with("UTF-8 byte")) source_.refuse("the text is not UTF-8 (save it as that)");
    source_.refuse(text("not valid JSON ({})", printable(reason)), " is ");
  }

 private:
  bool is_skipping() const { return open_.size() < depth_; }

  // Where the value went, unless it was skipped.
  Json* place(Json value) {
    const bool has_key = depth_ > 0 && open_.back()->is_object();
    const JsonItem item{value, has_key ? key_ : std::string_view(), depth_, source_.line()};
    const JsonUse use = filter_.choose ? filter_.choose(item) : JsonUse::kKeep;
    if (use == JsonUse::kSkip) return nullptr;
    if (++values_ > rules_.max_values) source_.refuse(text("there are over {} values", rules_.max_values));
    if (use == JsonUse::kHandOver) return &loose_.emplace(Loose{std::move(value), depth_, values_ - 1}).value;
    Json& slot = depth_ == 0 ? root_ : has_key ? (*open_.back())[key_] : open_.back()->emplace_back();
    return &(slot = std::move(value));
  }

  // After each value. Returns whether to read on.
  bool hand_over() {
    if (!loose_ || loose_->depth != depth_) return true;
    const bool reads_on = filter_.receive(loose_->value);
    values_ = loose_->values_before;
    loose_.reset();
    return reads_on;
  }

  template <typename Value>
  bool scalar(Value&& value) {
    if (!is_skipping()) place(std::forward<Value>(value));
    return hand_over();
  }

  template <typename Value>
  bool string_or_number(Value&& value) {
    source_.note_string_or_number();
    return scalar(std::forward<Value>(value));
  }

  bool open(Json::value_t type) {
    if (depth_ == rules_.max_depth)
      source_.refuse(text("lists and objects nest deeper than {}", rules_.max_depth));
    if (Json* placed = is_skipping() ? nullptr : place(type)) open_.push_back(placed);
    ++depth_;
    return true;
  }

  bool close() {
    if (!is_skipping()) open_.pop_back();
    --depth_;
    return hand_over();
  }

  // A value that is being built to be handed over.
  struct Loose {
    Json value;
    size_t depth;
    size_t values_before;
  };

  JsonSource& source_;
  const JsonRules& rules_;
  const JsonFilter& filter_;
  Json& root_;
  std::optional<Loose> loose_;
  std::vector<Json*> open_;  // the enclosing lists and objects, down to the first that is skipped
  size_t depth_ = 0;
  size_t values_ = 0;
  std::string key_;
};

struct MemoryStream : std::streambuf {
  explicit MemoryStream(std::string_view bytes) {
    char* begin = const_cast<char*>(bytes.data());  // it is only read
    setg(begin, begin, begin + bytes.size());
  }
};

}  // namespace

Json parse_json(std::streambuf& stream, const JsonRules& rules, const JsonFilter& filter) {
  Json root;
  JsonSource source(stream, rules);
  JsonBuilder builder(source, rules, filter, root);
  Json::sax_parse(JsonSource::Iterator{&source}, JsonSource::Iterator{&source}, &builder);
  return root;
}

Json parse_json(std::string_view json, const JsonRules& rules, const JsonFilter& filter) {
  if (json.size() > rules.max_bytes) {
    const std::string reason = text("has {} bytes; the limit is {}", json.size(), rules.max_bytes);
    throw JsonError(text("{} {}", rules.subject, reason), "it " + reason, 1);
  }
  MemoryStream stream(json);
  return parse_json(stream, rules, filter);
}

Json try_parse_json(std::string_view json, const JsonRules& rules) {
  try {
    return parse_json(json, rules);
  } catch (const JsonError&) {
    return Json::value_t::discarded;
  }
}

}  // namespace shmt
