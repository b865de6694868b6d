// shm-ls: what holds the memory.
#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>
#include <shmtensor/error.hpp>
#include <sstream>
#include <thread>

#include "libshm/session/find_daemon.hpp"
#include "tools/common/meta_line.hpp"
#include "tools/common/tool.hpp"
#include "tools/ls/summary.hpp"
#include "tools/ls/table.hpp"

namespace shmt {
namespace {

struct Listing {
  Selection selection;
  std::string sort = "key";
  std::string output;
  bool json = false, summary = false, metrics = false, watch = false;
  double interval = 1;
};

std::string help_footer() {
  std::string footer = "Columns:\n";
  for (const Column& column : all_columns()) footer += text("  {:<12}{}\n", column.name, column.help);
  return footer +
         "\nExamples:\n"
         "  shm-ls req/ --sort size\n"
         "  shm-ls --all -o key,state,size,holders";
}

std::vector<const Column*> chosen_columns(const Listing& listing) {
  std::vector<const Column*> columns;
  std::string names = listing.output;
  if (names.empty() && listing.json) {
    for (const Column& column : all_columns()) columns.push_back(&column);
  } else if (names.empty()) {
    names = listing.selection.unsealed_too ? "key,state,bytes,placement,leases,age,expires_in,tensors,holders"
                                           : "key,bytes,placement,leases,age,expires_in,tensors";
  }
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, ',');) columns.push_back(&find_column(name));
  return columns;
}

// Numbers come largest first, as in ls -S; ties go by key.
void sort_rows(std::vector<Row>& rows, const Column& column) {
  std::vector<std::pair<Json, Row>> sorted;
  sorted.reserve(rows.size());
  for (Row& row : rows) sorted.emplace_back(column.value(row), std::move(row));
  std::ranges::sort(sorted, [&](const auto& a, const auto& b) {
    if (a.first == b.first) return a.second.entry.record().key() < b.second.entry.record().key();
    return (a.first < b.first) != (column.style == Column::kNumber);
  });
  for (size_t i = 0; i < rows.size(); ++i) rows[i] = std::move(sorted[i].second);
}

// In ASCII, so that no key can steer a terminal.
std::string ascii(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

std::string row_as_json(const Row& row, const std::vector<const Column*>& columns) {
  std::string fields;
  for (const Column* column : columns) {
    const Json value = column->value(row);
    if (column->is_optional && value.is_null()) continue;
    fields +=
        text(R"({}"{}":{})", fields.empty() ? "" : ",", column->name,
             column->style == Column::kJsonText ? meta_line(value.get<std::string>(), true) : ascii(value));
  }
  return '{' + fields + '}';
}

std::string render_json(const Inventory& inventory, const Listing& listing) {
  Json stats;
  for (size_t i = 0; i < kCounters.size(); ++i) stats[kCounters[i].name] = inventory.counters[i];
  const auto columns = chosen_columns(listing);
  std::string rows;
  for (const Row& row : inventory.rows) rows += (rows.empty() ? "" : ",") + row_as_json(row, columns);
  return text(R"({{"socket":{},"daemon":"{}","stats":{}{}}})"
              "\n",
              ascii(inventory.socket), name_of(inventory.daemon), ascii(stats),
              listing.selection.any ? R"(,"objects":[)" + rows + ']' : "");
}

size_t terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : SIZE_MAX;
}

void list_once(const std::string& socket, const Listing& listing) {
  const Column& order = find_column(listing.sort);
  auto columns = chosen_columns(listing);
  Inventory inventory{socket, DaemonState::kDown, {}, {}};
  try {
    inventory = take_inventory(socket, listing.selection);
  } catch (const shmtensor::Unavailable&) {
    if (!listing.metrics) throw;  // metrics report a missing daemon as up = 0
  }
  sort_rows(inventory.rows, order);
  if (listing.output.empty() &&
      std::ranges::any_of(inventory.rows, [](const Row& row) { return row.queue.has_value(); }))
    columns.push_back(&find_column("queue"));
  if (listing.watch && !listing.json && isatty(STDOUT_FILENO) != 0) std::cout << "\033[H\033[J";
  std::cout << (listing.json      ? render_json(inventory, listing)
                : listing.metrics ? render_metrics(inventory)
                : listing.summary ? render_summary(inventory)
                                  : render_table(inventory.rows, columns, terminal_width()))
            << std::flush;
  if (inventory.daemon == DaemonState::kDown) {
    std::cerr << "shm-ls: the daemon is not running; this is what it left\n";
  } else if (inventory.daemon == DaemonState::kUnresponsive) {
    std::cerr << "shm-ls: the daemon does not answer; it is stopped or hung\n";
  }
}

}  // namespace
}  // namespace shmt

int main(int argc, char** argv) {
  using namespace shmt;
  Listing listing;
  Tool tool("shm-ls", "Lists a shmtensor daemon's objects, also while it is stopped or dead.", help_footer());
  tool.option("prefix", "", listing.selection.prefix, "Only keys that start with this");
  tool.flag("-a,--all", listing.selection.unsealed_too,
            "Also drafts, claims and receipts, and ended\nobjects that are still leased");
  tool.option("--sort", "COLUMN", listing.sort, "Default: key. Numbers come largest first");
  tool.option("-o,--output", "COLUMNS", listing.output, "Separated by commas");
  tool.flag("--json", listing.json, "One line of JSON");
  tool.flag("--summary", listing.summary, "Capacity by state, hit rate and queue");
  tool.flag("--metrics", listing.metrics, "The same for Prometheus");
  tool.flag("--watch", listing.watch, "List again and again, until Ctrl-C");
  tool.option("--interval", "SECONDS", listing.interval, "For --watch; default: 1");
  return tool.run(argc, argv, [&] {
    if (listing.metrics && (listing.json || listing.summary))
      throw UsageError("--metrics is a format of its own");
    if (!(listing.interval > 0 && listing.interval < 1e9)) throw UsageError("--interval must be more than 0");
    listing.selection.any = !listing.summary && !listing.metrics;
    const std::string socket = client_socket_path(tool.socket());
    for (list_once(socket, listing); listing.watch; list_once(socket, listing)) {
      std::this_thread::sleep_for(std::chrono::duration<double>(listing.interval));
    }
  });
}
