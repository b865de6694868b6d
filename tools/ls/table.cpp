#include "tools/ls/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <utility>

namespace shmt {
namespace {

constexpr size_t kGap = 2;
constexpr size_t kNarrowestFirst = 12;
// A wider cell pushes the rest of its own line aside, or one object would lengthen every line.
constexpr size_t kWidestAligned = 64;

using Cell = std::vector<std::string>;  // a list's items, or the one text

std::string joined(const Cell& cell) { return cell.empty() ? "-" : fmt::format("{}", fmt::join(cell, ", ")); }

// fmt pads by display width, so its padding tells that width.
size_t display_width(const std::string& text) {
  const size_t room = 2 * text.size() + 1;
  return room + text.size() - fmt::formatted_size("{:<{}}", text, room);
}

Cell cell_of(const Column& column, const Row& row) {
  const Json value = column.value(row);
  if (column.style != Column::kList || value.is_object()) return {column.show(value)};
  Cell items;
  for (const Json& item : value) items.push_back(column.show(item));
  return items;
}

}  // namespace

std::string render_table(const std::vector<Row>& rows, const std::vector<const Column*>& columns,
                         size_t width) {
  std::vector<std::vector<Cell>> lines(rows.size() + 1);
  std::vector<size_t> widths(columns.size()), aligned_widths(columns.size());
  for (size_t line = 0; line < lines.size(); ++line) {
    for (size_t i = 0; i < columns.size(); ++i) {
      lines[line].push_back(line == 0 ? Cell{columns[i]->heading} : cell_of(*columns[i], rows[line - 1]));
      const size_t needed = display_width(joined(lines[line][i]));
      widths[i] = std::max(widths[i], needed + kGap);
      if (needed <= kWidestAligned) aligned_widths[i] = std::max(aligned_widths[i], needed + kGap);
    }
  }

  const auto excess = [&] {
    const size_t total = std::accumulate(widths.begin(), widths.end(), size_t{0}) - kGap;
    return total - std::min(total, width);
  };
  const bool folded = excess() > 0;
  if (folded || width == SIZE_MAX) widths = aligned_widths;
  const auto is_below = [&](size_t i) { return folded && i > 0 && columns[i]->style == Column::kList; };
  for (size_t i = 0; i < columns.size(); ++i) {
    if (is_below(i)) widths[i] = 0;
  }
  if (widths[0] > kNarrowestFirst) widths[0] -= std::min(excess(), widths[0] - kNarrowestFirst);

  std::string table;
  for (size_t line = 0; line < lines.size(); ++line) {
    std::string below;
    for (size_t i = 0; i < columns.size(); ++i) {
      const Cell& cell = lines[line][i];
      if (is_below(i)) {
        if (line > 0 && !cell.empty()) below += fmt::format("  {}\n", fmt::join(cell, "\n  "));
        continue;
      }
      std::string shown = joined(cell);
      if (folded && i == 0 && display_width(shown) + kGap > widths[i])
        table += std::exchange(shown, "") + '\n';
      table += columns[i]->style == Column::kNumber ? fmt::format("{:>{}}  ", shown, widths[i] - kGap)
                                                    : fmt::format("{:<{}}  ", shown, widths[i] - kGap);
    }
    table.erase(table.find_last_not_of(" \n") + 1);
    table += '\n' + below;
  }
  return table;
}

}  // namespace shmt
