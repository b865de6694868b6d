#pragma once

#include "tools/ls/columns.hpp"

namespace shmt {

// One line for each row. Where that is wider than `width`, lists go below their rows and a long first cell
// gets a line to itself; nothing is cut. Without a terminal, `width` is SIZE_MAX.
std::string render_table(const std::vector<Row>& rows, const std::vector<const Column*>& columns,
                         size_t width);

}  // namespace shmt
