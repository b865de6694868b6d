// What the programs' command lines have in common.
#pragma once

#include <CLI/CLI.hpp>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

inline void set_up_program(CLI::App& app, const std::string& footer) {
  app.footer(footer);
  app.set_version_flag("--version", app.get_name() + " " SHMT_VERSION);
  // CLI11's own message would repeat the user's arguments unescaped.
  app.failure_message([](const CLI::App* failed, const CLI::Error& error) {
    return text("{}: {} (see --help)\n", failed->get_name(), abridged(error.what()));
  });
}

// Runs `parse`. Exits with 0 after the help or the version, and with 2 after a usage error.
void parse_or_exit(const CLI::App& app, const auto& parse) {
  try {
    parse();
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  } catch (const Error& error) {
    app.exit(CLI::ValidationError(error.what()));
    std::exit(2);
  }
}

inline uint64_t parse_size(const std::string& option, const std::string& size, uint64_t most) {
  try {
    return size_in(size, most);
  } catch (const Error& error) {
    throw CLI::ValidationError(option, error.what());
  }
}

}  // namespace shmt
