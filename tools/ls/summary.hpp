// The counters, for a person and for Prometheus.
#pragma once

#include "tools/ls/inventory.hpp"

namespace shmt {

std::string render_summary(const Inventory& inventory);
std::string render_metrics(const Inventory& inventory);

}  // namespace shmt
