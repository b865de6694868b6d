#include <algorithm>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "files/torch_file.hpp"

namespace shmt::torchfile {
namespace {

using Json = nlohmann::json;

// Builds a sketch of a pickle of protocol 2, which torch.save writes. A global becomes its name, a tuple a
// list, a call the list of its function and arguments, and a value that says nothing of a tensor null. Throws
// std::out_of_range or Json::exception.
class PickleSketch {
 public:
  explicit PickleSketch(std::string_view pickle) : rest_(pickle) {}

  Json read() {
    for (char op = take(1)[0]; op != '.'; op = take(1)[0]) step(op);
    return std::move(top());
  }

 private:
  // The letters are those of Python's pickle module.
  void step(char op) {
    constexpr std::string_view kNothingToUs = "N\x88\x89", kShortTuples = ")\x85\x86\x87";
    if (kNothingToUs.find(op) != std::string_view::npos) return stack_.push_back(nullptr);
    if (const size_t items = kShortTuples.find(op); items != std::string_view::npos)
      return stack_.push_back(pop_from(stack_.size() - items));
    // clang-format off
    switch (op) {
      case '\x80': take(1); return;
      case '(':    return marks_.push_back(stack_.size());
      case 'K':    return stack_.push_back(number(1));
      case 'M':    return stack_.push_back(number(2));
      case 'J':    return stack_.push_back(number(4));
      case '\x8a': return stack_.push_back(number(number(1)));
      case 'G':    take(8); return stack_.push_back(nullptr);
      case 'X':    return stack_.push_back(take(number(4)));
      case 'c':    line(); return stack_.push_back(line());
      case 't':    return stack_.push_back(pop_marked());
      case 'R':    return stack_.push_back(pop_from(stack_.size() - 2));
      case '}':    return stack_.push_back(Json::object());
      case 's':    return set_items(pop_from(stack_.size() - 2));
      case 'u':    return set_items(pop_marked());
      case ']':    return stack_.push_back(nullptr);
      case 'a':    pop_from(stack_.size() - 1); return;
      case 'e':    pop_marked(); return;
      case 'q':    return remember(number(1));
      case 'r':    return remember(number(4));
      case 'h':    return stack_.push_back(memo_[number(1)]);
      case 'j':    return stack_.push_back(memo_[number(4)]);
      case 'Q':    return;  // the storage's description stands for it
      default:     throw std::out_of_range("pickle");
    }
    // clang-format on
  }

  std::string_view take(size_t count) {
    const std::string_view bytes = rest_.substr(0, count);
    rest_ = rest_.substr(count);
    return bytes;
  }
  std::string_view line() {
    const std::string_view bytes = take(rest_.find('\n'));
    take(1);
    return bytes;
  }
  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).data(), std::min(width, sizeof value));
    return value;
  }

  Json& top() { return stack_.at(stack_.size() - 1); }
  Json pop_from(size_t first) {
    if (first > stack_.size()) throw std::out_of_range("pickle");
    Json items = Json::array();
    for (size_t i = first; i < stack_.size(); ++i) items.push_back(std::move(stack_[i]));
    stack_.resize(first);
    return items;
  }
  Json pop_marked() {
    const size_t first = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return pop_from(first);
  }

  void set_items(Json pairs) {
    if (!top().is_object()) top() = Json::object();  // an OrderedDict
    for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
      if (pairs[i].is_string()) top()[pairs[i].get<std::string>()] = std::move(pairs[i + 1]);
    }
  }

  // Only names, so that a small pickle cannot make a huge sketch.
  void remember(uint64_t index) {
    if (top().is_string() && top().get_ref<const std::string&>().size() <= 64) memo_[index] = top();
  }

  std::string_view rest_;
  Json::array_t stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Json> memo_;
};

}  // namespace

PickledDict read_pickled_dict(std::string_view pickle) {
  PickledDict dict;
  try {
    const Json sketch = PickleSketch(pickle).read();
    for (const auto& [name, call] : sketch.get_ref<const Json::object_t&>()) {
      if (call.is_number()) dict.integers[name] = call.get<int64_t>();
      if (!call.is_array() || call.empty() || call[0] != "_rebuild_tensor_v2") continue;
      const Json& arguments = call.at(1);  // the storage, an offset, the shape, ...
      const auto storage =
          std::ranges::find(kStorageClasses, arguments.at(0).at(1).get<std::string>(), &StorageClass::name);
      if (storage == kStorageClasses.end()) return {};
      dict.tensors.push_back({{name, storage->dtype, arguments.at(2).get<std::vector<int64_t>>()},
                              arguments.at(0).at(2).get<std::string>(),
                              arguments.at(1).get<uint64_t>()});
    }
  } catch (const std::out_of_range&) {
    return {};
  } catch (const Json::exception&) {
    return {};
  }
  return dict;
}

}  // namespace shmt::torchfile
