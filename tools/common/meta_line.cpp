#include "tools/common/meta_line.hpp"

#include <nlohmann/json.hpp>

#include "libshm/format/meta.hpp"

namespace shmt {

// Written as it is read, because the library's ordered objects take quadratic time to build.
std::string meta_line(std::string_view meta, bool in_ascii) {
  std::string line, closers;
  const auto close_down_to = [&](size_t depth) {
    for (; closers.size() > depth; closers.pop_back()) line += closers.back();
  };
  const auto write = [&](const JsonItem& item) {
    close_down_to(item.depth);
    if (item.depth > 0 && line.back() != '{' && line.back() != '[') line += ',';
    if (closers.ends_with('}')) line += nlohmann::json(item.key).dump(-1, ' ', in_ascii) + ':';
    line += item.value.dump(-1, ' ', in_ascii);
    if (!item.value.is_structured()) return JsonUse::kSkip;
    closers += line.back();
    line.pop_back();
    return JsonUse::kKeep;
  };
  parse_meta(meta, {write});
  close_down_to(0);
  return line;
}

}  // namespace shmt
